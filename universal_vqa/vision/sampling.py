"""Cutting boxes out of images and feature maps.

Each way is linear and treats rows and columns apart, so it is a matrix for each axis. Matrices have
static shapes whatever the boxes, and their gradient needs no scatter. Cell i spans i to i + 1.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

Edges = Float[Array, " R"]
ALIGN_SAMPLES = 2  # per bin and axis


def resize_weights(start: Edges, end: Edges, cells: int, size: int) -> Float[Array, "R size cells"]:
    """Crops, then resizes as Pillow's bilinear filter does, which widens when it shrinks."""
    centres = jnp.arange(cells) + 0.5
    reach = jnp.maximum((end - start) / size, 1)[:, None, None]
    inside = (start[:, None] < centres) & (centres < end[:, None])
    distances = jnp.abs(_midpoints(start, end, size)[..., None] - centres)
    weights = jnp.maximum(1 - distances / reach, 0) * inside[:, None]
    return weights / weights.sum(-1, keepdims=True)


def area_weights(start: Edges, end: Edges, cells: int) -> Float[Array, "R cells"]:
    """The mean over an interval, with a cell counting as much as it is covered."""
    left = jnp.arange(cells)
    covered = jnp.minimum(end[:, None], left + 1) - jnp.maximum(start[:, None], left)
    return jnp.maximum(covered, 0) / (end - start)[:, None]


def roi_align(
    maps: Float[Array, "H W C"], boxes: Float[Array, "R 4"], size: int
) -> Float[Array, "R size size C"]:
    """He et al., "Mask R-CNN": each bin is the mean of bilinear samples. Boxes are in cells."""

    def weights(start: Edges, end: Edges, cells: int) -> Float[Array, "R size cells"]:
        points = (_midpoints(start, end, size * ALIGN_SAMPLES) - 0.5).clip(0, cells - 1)
        samples = jnp.maximum(1 - jnp.abs(points[..., None] - jnp.arange(cells)), 0)
        return samples.reshape(-1, size, ALIGN_SAMPLES, cells).mean(2).astype(maps.dtype)

    x1, y1, x2, y2 = boxes.T
    rows = jnp.einsum("ryh,hwc->rywc", weights(y1, y2, maps.shape[0]), maps)
    return jnp.einsum("rxw,rywc->ryxc", weights(x1, x2, maps.shape[1]), rows)


def _midpoints(start: Edges, end: Edges, parts: int) -> Float[Array, "R parts"]:
    return start[:, None] + (end - start)[:, None] * (jnp.arange(parts) + 0.5) / parts
