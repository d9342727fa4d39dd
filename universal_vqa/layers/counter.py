"""The counting module of Zhang, Hare and Prügel-Bennett, "Learning to Count Objects in Natural
Images for Visual Question Answering" (ICLR 2018).

It turns attention over boxes into a count in which overlapping proposals of one object count once.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from universal_vqa.layers.precision import upcast
from universal_vqa.layers.spatial import iou

MOST = 10  # regions looked at, and so the largest count
PIECES = 16

_exact_product = functools.partial(jnp.matmul, precision="highest")


class MonotoneMap(nnx.Module):
    """A learned piecewise-linear map from [0, 1] onto itself, which starts as the identity."""

    def __init__(self) -> None:
        self.slopes = nnx.Param(jnp.ones(PIECES, jnp.float32))

    def __call__(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        slopes = jnp.abs(self.slopes[...])
        return _climb(PIECES * x, slopes / slopes.sum())


class Counter(nnx.Module):
    """Masked regions are absent: the result is that of the other regions alone."""

    def __init__(self) -> None:
        self.maps = nnx.List(MonotoneMap() for _ in range(8))

    def __call__(
        self, scores: Float[Array, "B G N"], boxes: Float[Array, "B N 4"], mask: Bool[Array, "B N"]
    ) -> Float[Array, "B G MOST+1"]:
        """For each of G sets of scores, the count as a soft one-hot vector, times a confidence."""
        f, boxes, mask = self.maps, boxes[:, None], mask[:, None]
        if scores.shape[-1] > MOST:
            _, best = jax.lax.top_k(jnp.where(mask, scores, -jnp.inf), MOST)
            scores, mask = (jnp.take_along_axis(x, best, 2) for x in (scores, mask))
            boxes = jnp.take_along_axis(boxes, best[..., None], 2)
        a = jax.nn.sigmoid(upcast(scores)) * mask
        both, distance = _outer(a), 1 - iou(boxes.astype(a.dtype), boxes.astype(a.dtype))

        share = 1 / self._copies(a, f[3](both) * f[4](distance), mask)
        edges = (f[0](both) * f[1](distance) * _outer(share)).sum((2, 3))
        loops = (f[0](a * a) * share).sum(2)
        count = jnp.minimum(jnp.sqrt(edges + loops + 1e-20), MOST)

        confidence = f[7](
            jnp.abs(f[5](a) - 0.5).mean(2, where=mask)
            + jnp.abs(f[6](distance) - 0.5).mean((2, 3), where=_outer(mask))
        )
        return confidence[..., None] * nnx.relu(1 - jnp.abs(count[..., None] - np.arange(MOST + 1)))

    def _copies(
        self, a: Float[Array, "B G N"], edges: Float[Array, "B G N N"], mask: Bool[Array, "B _ N"]
    ) -> Float[Array, "B G N"]:
        """How many regions are like each one, in attention and in edges, itself included.

        Similarity is symmetric, so each unordered pair is compared once.
        """
        first, second = np.triu_indices(a.shape[-1], 1)
        identity = np.eye(a.shape[-1], dtype=a.dtype)
        differences = identity[:, first] - identity[:, second]
        rows = jnp.concatenate([a[:, :, None], edges], 2)
        alike = self.maps[2](1 - jnp.abs(_exact_product(rows, differences))).prod(2)
        alike *= mask[..., first] & mask[..., second]
        return 1 + _exact_product(alike, abs(differences).T)


def _outer(x: Array) -> Array:
    return x[..., :, None] * x[..., None, :]


@jax.custom_jvp
def _climb(x: Float[Array, "..."], rises: Float[Array, " PIECES"]) -> Float[Array, "..."]:
    """The height at x of a path that gains rises[k] between k and k + 1."""
    piece = _piece(x)
    return (jnp.cumsum(rises) - rises)[piece] + rises[piece] * jnp.clip(x - piece, 0, 1)


@_climb.defjvp
def _climb_tangent(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    """Autodiff would turn the look-ups into scatters, all aimed at the same sixteen cells."""
    (x, rises), (d_x, d_rises) = primals, tangents
    covered = jnp.clip(x[..., None] - np.arange(PIECES), 0, 1)
    return _climb(x, rises), rises[_piece(x)] * d_x + _exact_product(covered, d_rises)


def _piece(x: Float[Array, "..."]) -> Array:
    return jnp.clip(x.astype(jnp.int32), 0, PIECES - 1)
