"""The product of inputs and weights, with a backward pass arranged for the back end."""

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float

Inputs = Float[Array, "R D"]
Kernel = Float[Array, "D H"]
Outputs = Float[Array, "R H"]


def multiply(x: Inputs, kernel: Kernel) -> Outputs:
    return _multiply(x, kernel) if jax.default_backend() == "cpu" else x @ kernel


def kernel_gradient(x: Inputs, d_outputs: Outputs) -> Kernel:
    if jax.default_backend() != "cpu":
        return x.T @ d_outputs
    # XLA's fast CPU products cannot take a transposed left side, and a transposition that it fuses
    # with other work is ten times slower than a bare one. So this one stays a call of its own.
    with set_xla_metadata(inlineable="false"):
        transposed = jax.jit(lambda x: x.T)(x)
    return transposed @ d_outputs


def _backward(saved: tuple[Inputs, Kernel], d_outputs: Outputs) -> tuple[Inputs, Kernel]:
    x, kernel = saved
    return d_outputs @ kernel.T, kernel_gradient(x, d_outputs)


_multiply = jax.custom_vjp(lambda x, kernel: x @ kernel)
_multiply.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)
