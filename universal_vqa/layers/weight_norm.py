"""Weight normalisation (Salimans and Kingma, 2016)."""

from collections.abc import Sequence

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from universal_vqa.layers.linear import Linear, Part, affine

Norm = Float[Array, " *H"]


class WeightNormLinear(Linear):
    """A linear layer whose matrix is gain * U / |U|, with one norm in all or one for each output.

    The factor is applied to the product, so the normalised matrix is never built.
    """

    known_norm: Norm | None = None

    def __init__(
        self, inputs: int | Sequence[int], outputs: int, *, per_output: bool = False, rngs: nnx.Rngs
    ):
        super().__init__(inputs, outputs, rngs=rngs)
        self.norm_axis = 0 if per_output else None
        self.gain = nnx.Param(self.norm())

    def __call__(self, *parts: Part) -> Float[Array, "B ... H"]:
        product = affine(parts, [kernel[...] for kernel in self.kernels], jnp.zeros(()))
        norm = self.norm() if self.known_norm is None else self.known_norm
        return (product * (self.gain[...] / norm) + self.bias[...]).astype(product.dtype)

    def norm(self) -> Norm:
        return jnp.sqrt(sum(jnp.square(kernel[...]).sum(self.norm_axis) for kernel in self.kernels))


def measure_norms(model: nnx.Module) -> list[Norm]:
    return [layer.norm() for layer in _layers(model)]


def assume_norms(model: nnx.Module, norms: Sequence[Norm]) -> None:
    """For weights that no longer change. For one question, a norm costs as much as the product."""
    for layer, norm in zip(_layers(model), norms, strict=True):
        layer.known_norm = norm


def _layers(model: nnx.Module) -> list[WeightNormLinear]:
    return [layer for _, layer in nnx.iter_graph(model) if isinstance(layer, WeightNormLinear)]
