"""The product of inputs and weights, with a backward pass arranged for the back end."""

import jax
from jaxtyping import Array, Float

Inputs, Kernel, Outputs = Float[Array, "R D"], Float[Array, "D H"], Float[Array, "R H"]


def multiply(x: Inputs, kernel: Kernel) -> Outputs:
    return _multiply(x, kernel) if jax.default_backend() == "cpu" else x @ kernel


def _backward(saved: tuple[Inputs, Kernel], d_outputs: Outputs) -> tuple[Inputs, Kernel]:
    """XLA's fast CPU products cannot take a transposed left side, and its fallback has half their
    speed. The barrier makes it transpose first."""
    x, kernel = saved
    return d_outputs @ kernel.T, jax.lax.optimization_barrier(x.T) @ d_outputs


_multiply = jax.custom_vjp(lambda x, kernel: x @ kernel)
_multiply.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)
