"""Weight normalisation (Salimans and Kingma, 2016)."""

from collections.abc import Sequence

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from universal_vqa.layers.linear import Linear, affine


class WeightNormLinear(Linear):
    """A linear layer whose matrix is gain * U / |U|, with one norm in all or one for each output.

    The factor is applied to the product, so the normalised matrix is never built.
    """

    def __init__(
        self, inputs: int | Sequence[int], outputs: int, *, per_output: bool = False, rngs: nnx.Rngs
    ):
        super().__init__(inputs, outputs, rngs=rngs)
        self.norm_axis = 0 if per_output else None
        self.gain = nnx.Param(self._norm())

    def __call__(self, *parts: Float[Array, "B ... D"]) -> Float[Array, "B ... H"]:
        product = affine(parts, [kernel[...] for kernel in self.kernels], jnp.zeros(()))
        return (product * self.factor() + self.bias[...]).astype(product.dtype)

    def factor(self) -> Float[Array, " *H"]:
        return self.gain[...] / self._norm()

    def _norm(self) -> Float[Array, " *H"]:
        return jnp.sqrt(sum(jnp.square(kernel[...]).sum(self.norm_axis) for kernel in self.kernels))
