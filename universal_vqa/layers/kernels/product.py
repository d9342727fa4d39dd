"""Products with weights, arranged for the back end.

XLA's fast CPU products cannot take a transposed side, and they copy their right side into tiles at
every call. They reach the rate of bfloat16 only from operands of that type to a float32 result.
All of that is seen to here. An accelerator gets the plain forms.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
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
    if not on_cpu():
        return x @ kernel.astype(x.dtype)
    rows = x.reshape(-1, x.shape[-1])
    operands = operand_type(x.dtype, kernel) if len(rows) >= FEW_ROWS.stop else x.dtype
    return _multiply(rows, kernel, operands).reshape(*x.shape[:-1], -1)


def operand_type(dtype: jnp.dtype, kernel: Kernel) -> jnp.dtype:
    """A CPU rounds float32 operands where `jax.default_matmul_precision` allows it, and the kernel
    is large enough to repay the conversions."""
    allowed = jax.config.values["jax_default_matmul_precision"] == "bfloat16"
    pays = on_cpu() and dtype == jnp.float32 and kernel.size >= LARGE_KERNEL
    return jnp.dtype(jnp.bfloat16) if allowed and pays else dtype


def dot(x: Float[Array, "... R D"], y: Float[Array, "... D H"]) -> Float[Array, "... R H"]:
    """x @ y. On a CPU, the result of bfloat16 operands is float32."""
    if not on_cpu() or x.dtype != jnp.bfloat16:
        return x @ y
    # Left free, XLA folds a neighbouring transpose into the product, and then does it in float32.
    return _pin(jnp.matmul(_pin(x), _pin(y), preferred_element_type=jnp.float32))


def times_transposed(x: Float[Array, "R H"], kernel: Kernel) -> Float[Array, "R D"]:
    """x @ kernel.T"""
    if belongs_on_the_left(kernel, len(x)):
        return transpose(dot(kernel, x.T))
    is_slow = on_cpu() and kernel.dtype == jnp.bfloat16
    return dot(x, transpose(kernel) if is_slow else kernel.T)


def belongs_on_the_left(kernel: Kernel, rows: int) -> bool:
    return on_cpu() and rows in FEW_ROWS and kernel.size >= LARGE_KERNEL


def kernel_gradient(x: Float[Array, "... D"], d_outputs: Float[Array, "... H"]) -> Kernel:
    """x.T @ d_outputs over all leading axes, with the cheapest transposes."""
    if not on_cpu():
        return jnp.einsum("...d,...h->dh", x, d_outputs)
    x, d_outputs = x.reshape(-1, x.shape[-1]), d_outputs.reshape(-1, d_outputs.shape[-1])
    # XLA leaves a result's transpose to the optimiser's loop, where it is several times dearer.
    if d_outputs.size + 4 * x.shape[1] * d_outputs.shape[1] < x.size:
        return transpose(dot(transpose(d_outputs), x))
    return dot(transpose(x), d_outputs)


def transpose(x: Float[Array, "I J"]) -> Float[Array, "J I"]:
    return _pin(apart(jnp.transpose)(x))


def apart(function: Callable[..., Any]) -> Callable[..., Any]:
    """As a call of its own, on a CPU. Fused with its neighbours, a transpose or a recurrent cell
    is not vectorised, and takes five to ten times as long."""

    def call(*arguments: Any) -> Any:
        with set_xla_metadata(inlineable="false"):
            return jax.jit(function)(*arguments)

    return call if on_cpu() else function


def look_up(table: Float[Array, "V H"], rows: Int[Array, "..."]) -> Float[Array, "... H"]:
    """table[rows], for a small table. On an accelerator the gradient of a gather would send
    thousands of additions to the same few rows, so there it is a product."""
    if on_cpu():
        return table[rows]
    return jax.nn.one_hot(rows, len(table), dtype=table.dtype) @ table


def _pin(x: Array) -> Array:
    return with_layout_constraint(x, Layout(tuple(range(x.ndim))))


def _multiply(x: Inputs, kernel: Kernel, operands: jnp.dtype) -> Outputs:
    dtype, kernel_dtype = x.dtype, kernel.dtype

    def forward(x: Inputs, kernel: Kernel) -> tuple[Outputs, tuple[Inputs, Kernel]]:
        saved = x.astype(operands), kernel.astype(operands)
        return dot(*saved).astype(dtype), saved

    def backward(saved: tuple[Inputs, Kernel], d_outputs: Outputs) -> tuple[Inputs, Kernel]:
        (x, kernel), d_outputs = saved, d_outputs.astype(operands)
        d_x, d_kernel = times_transposed(d_outputs, kernel), kernel_gradient(x, d_outputs)
        return d_x.astype(dtype), d_kernel.astype(kernel_dtype)

    product = jax.custom_vjp(lambda x, kernel: forward(x, kernel)[0])
    product.defvjp(forward, backward)
    return product(x, kernel)
