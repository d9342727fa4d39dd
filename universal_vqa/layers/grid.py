"""The spatial code of "Answer Them All!", section 3.2."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from universal_vqa.layers.mode import widen

SIDE = 16
GRID_WIDTH = 2 * SIDE * SIDE


def with_spatial_grid(
    features: Float[Array, "... D"], boxes: Float[Array, "... 4"]
) -> Float[Array, "... D+512"]:
    """The features at unit length, then the x and the y of a 16 x 16 grid over each box."""
    features = widen(features)
    length = jnp.maximum(jnp.linalg.norm(features, axis=-1, keepdims=True), 1e-12)
    along = jnp.linspace(0, 1, SIDE, dtype=features.dtype)
    x1, y1, x2, y2 = jnp.split(boxes, 4, -1)
    x = x1 + (x2 - x1) * jnp.tile(along, SIDE)
    y = y1 + (y2 - y1) * jnp.repeat(along, SIDE)
    return jnp.concatenate([features / length, x, y], -1)
