"""Products with weights, arranged for the back end.

XLA's fast CPU products cannot take a transposed left side, and they copy their right side into
tiles at every call. Both are avoided here. An accelerator gets the plain forms.
"""

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float, Int

from universal_vqa.layers.kernels import backend

Inputs = Float[Array, "R D"]
Kernel = Float[Array, "D H"]
Outputs = Float[Array, "R H"]

# With this many rows, tiling a kernel this large is a good share of the product's time.
FEW_ROWS, LARGE_KERNEL = range(16, 129), 1 << 18


def on_cpu() -> bool:
    return backend() == "cpu"


def multiply(x: Float[Array, "... D"], kernel: Kernel) -> Float[Array, "... H"]:
    """x @ kernel, in the type of x."""
    kernel = kernel.astype(x.dtype)
    if not on_cpu():
        return x @ kernel
    return _multiply(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], -1)


def times_transposed(x: Float[Array, "R H"], kernel: Kernel) -> Float[Array, "R D"]:
    """x @ kernel.T"""
    return transpose(kernel @ x.T) if belongs_on_the_left(kernel, len(x)) else x @ kernel.T


def belongs_on_the_left(kernel: Kernel, rows: int) -> bool:
    return on_cpu() and rows in FEW_ROWS and kernel.size >= LARGE_KERNEL


def kernel_gradient(x: Float[Array, "... D"], d_outputs: Float[Array, "... H"]) -> Kernel:
    """x.T @ d_outputs over all leading axes, with the cheapest transposes."""
    if not on_cpu():
        return jnp.einsum("...d,...h->dh", x, d_outputs)
    x, d_outputs = x.reshape(-1, x.shape[-1]), d_outputs.reshape(-1, d_outputs.shape[-1])
    # XLA leaves a result's transpose to the optimiser's loop, where it is several times dearer.
    if d_outputs.size + 4 * x.shape[1] * d_outputs.shape[1] < x.size:
        return transpose(transpose(d_outputs) @ x)
    return transpose(x) @ d_outputs


def transpose(x: Float[Array, "I J"]) -> Float[Array, "J I"]:
    """As a call of its own: one that XLA fuses with other work is ten times slower."""
    with set_xla_metadata(inlineable="false"):
        return jax.jit(lambda x: x.T)(x)


def look_up(table: Float[Array, "V H"], rows: Int[Array, "..."]) -> Float[Array, "... H"]:
    """table[rows], for a small table. On an accelerator the gradient of a gather would send
    thousands of additions to the same few rows, so there it is a product."""
    if on_cpu():
        return table[rows]
    return jax.nn.one_hot(rows, len(table), dtype=table.dtype) @ table


def _backward(saved: tuple[Inputs, Kernel], d_outputs: Outputs) -> tuple[Inputs, Kernel]:
    x, kernel = saved
    return times_transposed(d_outputs, kernel), kernel_gradient(x, d_outputs)


_multiply = jax.custom_vjp(lambda x, kernel: x @ kernel)
_multiply.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)
