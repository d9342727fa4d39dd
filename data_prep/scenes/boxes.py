"""Bounding boxes estimated from a scene, since CLEVR's annotations have none.

The constants are those that the authors of RAMEN used to label their detector's training set.
"""

import numpy as np
from jaxtyping import Float32

from data_prep.scenes.world import IMAGE_HEIGHT, IMAGE_WIDTH, Scene, SceneObject


def pixel_box(thing: SceneObject, right: list[float]) -> tuple[float, float, float, float]:
    """(x1, y1, x2, y2) in pixels; `right` is the scene's direction of that name."""
    column, row, _ = thing["pixel_coords"]
    x, y, radius = thing["3d_coords"]
    cos, sin = right[:2]
    # Not a true rotation, which would use x in the second term. The constants were fitted to this.
    away = cos * y - sin * (cos * x + sin * y)
    half_width = above = below = 3.45 * radius * (15 - away)
    if thing["shape"] == "cube":
        half_width = above = below = 13 * half_width / (10 + away)
    elif thing["shape"] == "cylinder":
        depth = 9.4 + away
        below = half_width * (6.4 + depth) / (depth + radius)
        above = below * (6.4 + depth - radius) / (6.4 + depth + radius)
        half_width = 11 * half_width / (10 + away)
    return column - half_width, row - above, column + half_width, row + below


def scene_boxes(scene: Scene) -> Float32[np.ndarray, "N 4"]:
    """Each object's box as fractions of the image."""
    boxes = np.array([pixel_box(thing, scene["directions"]["right"]) for thing in scene["objects"]])
    return (boxes / (2 * [IMAGE_WIDTH, IMAGE_HEIGHT])).clip(0, 1).astype(np.float32)
