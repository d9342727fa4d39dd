"""Linear layers, initialised as in PyTorch, on which the published models were tuned."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from universal_vqa.layers.kernels.product import multiply


class Scaled(NamedTuple):
    """x * scale + shift, for a linear layer to fold into its weights. If x depends on no parameter,
    the backward pass then skips the largest of its products."""

    x: Float[Array, "B ... D"]
    scale: Float[Array, " D"]
    shift: Float[Array, " D"]


Part = Float[Array, "B ... D"] | Scaled


def uniform(rngs: nnx.Rngs, shape: Sequence[int], bound: float) -> nnx.Param:
    return nnx.Param(jax.random.uniform(rngs.params(), shape, jnp.float32, -bound, bound))


class Linear(nnx.Module):
    """W [x ; y ; ...] + b, without building the concatenation.

    A part with fewer axes is projected once and then repeated, so a question [B, H] beside its
    regions [B, N, D] costs one product instead of N.
    """

    def __init__(
        self,
        inputs: int | Sequence[int],
        outputs: int,
        *,
        bound: float | None = None,
        rngs: nnx.Rngs,
    ):
        widths = [inputs] if isinstance(inputs, int) else inputs
        bound = bound or sum(widths) ** -0.5
        self.kernels = nnx.List(uniform(rngs, (width, outputs), bound) for width in widths)
        self.bias = uniform(rngs, (outputs,), bound)

    def __call__(self, *parts: Part) -> Float[Array, "B ... H"]:
        return affine(parts, [kernel[...] for kernel in self.kernels], self.bias[...])

    def term(self, index: int, part: Float[Array, "B ... D"]) -> Float[Array, "B ... H"]:
        """One part's term of the sum, to be computed once and used often. None has b."""
        return multiply(part, self.kernels[index][...])


class GlorotLinear(Linear):
    """Initialised as in TensorFlow, for the one model that was tuned there."""

    def __init__(
        self, inputs: int | Sequence[int], outputs: int, *, fan_in: int = 0, rngs: nnx.Rngs
    ):
        fan_in = fan_in or (inputs if isinstance(inputs, int) else sum(inputs))
        super().__init__(inputs, outputs, bound=glorot_bound(fan_in, outputs), rngs=rngs)
        self.bias = nnx.Param(jnp.zeros(outputs, jnp.float32))


def glorot_bound(inputs: int, outputs: int) -> float:
    return (6 / (inputs + outputs)) ** 0.5


def side_by_side(layers: Sequence[Linear], *parts: Part) -> Float[Array, "B ... L*H"]:
    """The results of several layers on the same input, from one product."""
    of_parts = zip(*(layer.kernels for layer in layers), strict=True)
    kernels = [jnp.hstack([kernel[...] for kernel in same]) for same in of_parts]
    return affine(parts, kernels, jnp.hstack([layer.bias[...] for layer in layers]))


def affine(
    parts: Sequence[Part],
    kernels: Sequence[Float[Array, "D H"]],
    bias: Float[Array, " H"],
) -> Float[Array, "B ... H"]:
    products = []
    for part, kernel in zip(parts, kernels, strict=True):
        if isinstance(part, Scaled):
            bias = bias + (part.shift[:, None] * kernel).sum(0)
            kernel, part = part.scale[:, None] * kernel, part.x
        products.append(multiply(part, kernel))
    rank, result = max(product.ndim for product in products), bias.astype(products[0].dtype)
    for product in sorted(products, key=jnp.ndim):
        result = result + jnp.expand_dims(product, range(product.ndim - 1, rank - 1))
    return result
