"""Products into float32, for networks whose weights are kept in bfloat16."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from universal_vqa.layers.kernels.product import dot, on_cpu

Left = Float[Array, "... I K"]
Right = Float[Array, "... K J"]
Product = Float[Array, "... I J"]


def matmul(x: Left, y: Right, dtype: DTypeLike) -> Product:
    """x @ y, with both rounded to `dtype`. Their leading axes are the same."""
    if on_cpu() and dtype == jnp.bfloat16:
        return _untransposed(x.astype(jnp.float32), y.astype(dtype))
    precision = "highest" if dtype == jnp.float32 else None  # or an accelerator would round more
    x, y = x.astype(dtype), y.astype(dtype)
    return jnp.matmul(x, y, precision=precision, preferred_element_type=jnp.float32)


def _forward(x: Left, y: Right) -> Product:
    return dot(x.astype(jnp.bfloat16), y.astype(jnp.bfloat16))


def _backward(saved: tuple[Left, Right], d: Product) -> tuple[Left, Right]:
    x, y = saved
    # A kernel is larger than the rows that meet it, so they are transposed instead.
    d_x = _forward(y, d.mT).mT if y.ndim == 2 else _forward(d, y.mT)
    return d_x, _forward(x.mT, d).astype(y.dtype)


_untransposed = jax.custom_vjp(_forward)
_untransposed.defvjp(lambda x, y: (_forward(x, y), (x, y)), _backward)
