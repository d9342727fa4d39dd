"""Graph convolution with Gaussian kernels over where a neighbour lies (Monti et al., 2017)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from universal_vqa.errors import UserError
from universal_vqa.layers.linear import affine, uniform


class PolarCoordinates(NamedTuple):
    """The centre of box i as seen from that of box j."""

    radius: Float[Array, "B N N"]
    angle: Float[Array, "B N N"]


def polar_coordinates(boxes: Float[Array, "B N 4"]) -> PolarCoordinates:
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    dx, dy = jnp.unstack(centres[:, :, None] - centres[:, None], axis=-1)
    return PolarCoordinates(jnp.hypot(dx, dy), jnp.arctan2(dx, dy))


def strongest(
    affinity: Float[Array, "B N N"], count: int, mask: Bool[Array, "B N"]
) -> Bool[Array, "B N N"]:
    """Each row's `count` largest entries among the real nodes, or all of these if no more exist."""
    real, nodes = jnp.broadcast_to(mask[:, None], affinity.shape), mask.shape[1]
    if nodes <= count:
        return real
    _, best = jax.lax.top_k(jnp.where(real, affinity, -jnp.inf), count)
    return real & (best[..., None] == jnp.arange(nodes)).any(2)


class GraphConvolution(nnx.Module):
    """y_i = [W_k sum_j kernel_k(i, j) edge_ij x_j for each k], the kernels summing to 1 over k.

    Every node is projected first and then mixed by dense weights, so no neighbour is gathered.
    """

    def __init__(self, inputs: int, outputs: int, kernels: int, *, rngs: nnx.Rngs):
        if outputs % kernels:
            raise UserError(f"{kernels} kernels cannot share a width of {outputs} equally.")
        self.filters = uniform(rngs, (inputs, outputs), inputs**-0.5)
        self.angle_mean = uniform(rngs, (kernels,), math.pi)
        self.radius_mean, self.radius_std, self.angle_std = (
            nnx.Param(jax.random.uniform(rngs.params(), (kernels,), jnp.float32)) for _ in range(3)
        )

    def __call__(
        self, nodes: Float[Array, "B N D"], edges: Float[Array, "B N N"], where: PolarCoordinates
    ) -> Float[Array, "B N H"]:
        weights = (self._kernels(where) * edges[:, None]).astype(nodes.dtype)
        projected = affine([nodes], [self.filters[...]], jnp.zeros(()))
        by_kernel = projected.reshape(*nodes.shape[:2], weights.shape[1], -1)
        return jnp.einsum("bkij,bjkh->bikh", weights, by_kernel).reshape(projected.shape)

    def _kernels(self, where: PolarCoordinates) -> Float[Array, "B K N N"]:
        def offset(values: Array, mean: nnx.Param) -> Array:
            return jnp.abs(values[:, None] - mean[...][:, None, None])

        def log_density(offsets: Array, std: nnx.Param) -> Array:
            return -0.5 * offsets**2 / (1e-14 + std[...][:, None, None] ** 2)

        turn = offset(where.angle, self.angle_mean)
        turn = jnp.minimum(turn, jnp.abs(2 * math.pi - turn))
        radial = log_density(offset(where.radius, self.radius_mean), self.radius_std)
        return jax.nn.softmax(radial + log_density(turn, self.angle_std), axis=1)
