"""Where regions lie: codes that tell a model, and the overlap of two boxes."""

import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.layers.precision import upcast

SIDE = 16
HORIZON = -0.383  # of CLEVR's camera, in heights of its picture
FOOT = 0.52  # how far an object stands below its centre, for each unit of its box's width
LEFT_TO_RIGHT, FRONT_TO_BACK = 0, 1  # the first two values of the ground code
Features = Float[Array, "... D"]
Boxes = Float[Array, "... 4"]


def with_spatial_grid(features: Features, boxes: Boxes) -> Float[Array, "... D+512"]:
    """Section 3.2 of "Answer Them All!": the features at unit length, then the x and the y of a
    16 x 16 grid over each box."""
    features = upcast(features)
    length = jnp.maximum(jnp.linalg.norm(features, axis=-1, keepdims=True), 1e-12)
    along = jnp.linspace(0, 1, SIDE, dtype=features.dtype)
    x1, y1, x2, y2 = jnp.split(boxes, 4, -1)
    x = x1 + (x2 - x1) * jnp.tile(along, SIDE)
    y = y1 + (y2 - y1) * jnp.repeat(along, SIDE)
    return jnp.concatenate([features / length, x, y], -1)


def position_code(boxes: Boxes) -> Float[Array, "... 7"]:
    """The corners, width, height and area."""
    sides = boxes[..., 2:] - boxes[..., :2]
    return jnp.concatenate([boxes, sides, sides.prod(-1, keepdims=True)], -1)


def with_position_code(features: Features, boxes: Boxes) -> Float[Array, "... D+7"]:
    return jnp.concatenate([upcast(features), position_code(boxes)], -1)


def ground_code(boxes: Boxes) -> Float[Array, "... 4"]:
    """Where an object stands on the floor before CLEVR's camera, to the right and to the back, and
    its true width and height. Perspective is undone, so each relation is one comparison."""
    x1, y1, x2, y2 = jnp.unstack(boxes, axis=-1)
    distance = 1 / ((y1 + y2) / 2 + FOOT * (x2 - x1) - HORIZON)
    right, back = 9 * ((x1 + x2) / 2 - 0.5) * distance, 11 * (distance - 1.2)
    return jnp.stack([right, back, 6 * (x2 - x1) * distance, 4 * (y2 - y1) * distance], -1)


def with_ground_code(features: Features, boxes: Boxes) -> Float[Array, "... D+4"]:
    return jnp.concatenate([upcast(features), ground_code(boxes)], -1)


def order_on_floor(
    boxes: Float[Array, "B N 4"], mask: Bool[Array, "B N"], direction: int
) -> Int[Array, "B N"]:
    """The order of the regions in that direction, with padding last."""
    return jnp.argsort(jnp.where(mask, ground_code(boxes)[..., direction], jnp.inf))


def twice(
    regions: Float[Array, "B N D"], boxes: Float[Array, "B N 4"], mask: Bool[Array, "B N"]
) -> tuple[Float[Array, "B 2*N D+1"], Bool[Array, "B 2*N"]]:
    """The regions as they come and then from front to back, with a feature that says which pass it
    is, and their mask."""
    first, second = jnp.argsort(~mask), order_on_floor(boxes, mask, FRONT_TO_BACK)
    step, count = jnp.arange(2 * mask.shape[1]), mask.sum(1, keepdims=True)
    again = step >= count
    order = jnp.take_along_axis(
        jnp.hstack([first, second]), step + again * (mask.shape[1] - count), 1, mode="clip"
    )
    read = jax.vmap(operator.getitem)(regions, order)
    return jnp.concatenate([read, again[..., None].astype(read.dtype)], -1), step < 2 * count


def iou[Either: (Array, np.ndarray)](
    a: Float[Either, "... A 4"], b: Float[Either, "... B 4"]
) -> Float[Either, "... A B"]:
    """Intersection over union. NumPy arrays stay on the host."""
    xp, a, b = a.__array_namespace__(), a[..., :, None, :], b[..., None, :, :]
    shared = _area(xp.maximum(a[..., :2], b[..., :2]), xp.minimum(a[..., 2:], b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared
    return shared / (union + 1e-12)


def _area[Either: (Array, np.ndarray)](
    low: Float[Either, "... 2"], high: Float[Either, "... 2"]
) -> Float[Either, "..."]:
    sides = (high - low).clip(0)
    return sides[..., 0] * sides[..., 1]


SPATIAL_CODES: dict[str, Callable[[Features, Boxes], Features]] = {
    "none": lambda features, _: features,
    "grid": with_spatial_grid,
    "position": with_position_code,
    "ground": with_ground_code,
}
