"""Boxes as (x1, y1, x2, y2): offsets and non-maximum suppression."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.layers.kernels import backend
from universal_vqa.layers.spatial import iou

Boxes = Float[Array, "... 4"]
MAX_LOG_GROWTH = math.log(1000 / 16)  # keeps an untrained network's boxes finite
TINY = 1e-6
FEW_BOXES = 32


def offsets_between(boxes: Boxes, targets: Boxes) -> Boxes:
    """The centre's move in units of the box's sides, and the logarithm of their growth."""
    (centre, sides), (new_centre, new_sides) = _centre_and_sides(boxes), _centre_and_sides(targets)
    return jnp.concatenate([(new_centre - centre) / sides, jnp.log(new_sides / sides)], -1)


def moved_by(boxes: Boxes, offsets: Boxes) -> Boxes:
    centre, sides = _centre_and_sides(boxes)
    centre += offsets[..., :2] * sides
    half = sides / 2 * jnp.exp(jnp.minimum(offsets[..., 2:], MAX_LOG_GROWTH))
    return jnp.concatenate([centre - half, centre + half], -1)


def nms(
    boxes: Float[Array, "R 4"], scores: Float[Array, " R"], threshold: float, count: int
) -> tuple[Int[Array, " count"], Bool[Array, " count"]]:
    """Takes the best box, drops those that overlap it by more than `threshold`, and repeats.

    Returns the indices, and whether each is a survivor. When those run out, the rest are box 0.
    """
    if backend() in ("gpu", "tpu") and count > FEW_BOXES:
        return _nms_all_at_once(boxes, scores, threshold, count)

    def take_best(scores: Float[Array, " R"], _: None) -> tuple[Array, tuple[Array, Array]]:
        best = scores.argmax()
        dropped = (iou(boxes[best, None], boxes)[0] > threshold).at[best].set(True)
        return jnp.where(dropped, -jnp.inf, scores), (best, scores[best] > -jnp.inf)

    return jax.lax.scan(take_best, scores, length=count)[1]


def _nms_all_at_once(
    boxes: Float[Array, "R 4"], scores: Float[Array, " R"], threshold: float, count: int
) -> tuple[Int[Array, " count"], Bool[Array, " count"]]:
    """The same result in a few large passes, where a box at a time would take thousands of small
    ones. A box survives if no better survivor overlaps it, and each pass settles more of them."""
    order = jnp.argsort(-scores, stable=True)
    drops, real = jnp.triu(iou(boxes[order], boxes[order]) > threshold, 1), scores[order] > -jnp.inf

    def settle(guesses: tuple[Array, Array]) -> tuple[Array, Array]:
        return real & ~(drops & guesses[0][:, None]).any(0), guesses[0]

    kept, _ = jax.lax.while_loop(lambda both: (both[0] != both[1]).any(), settle, (real, ~real))
    (places,) = jnp.nonzero(kept, size=count, fill_value=-1)
    return jnp.where(places >= 0, order[places], 0), places >= 0


def _centre_and_sides(boxes: Boxes) -> tuple[Float[Array, "... 2"], Float[Array, "... 2"]]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, jnp.maximum(boxes[..., 2:] - boxes[..., :2], TINY)
