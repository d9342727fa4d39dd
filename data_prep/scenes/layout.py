"""Random scenes: objects scattered on the ground, seen by CLEVR's camera."""

import math
import random

from data_prep.scenes.world import (
    ATTRIBUTES,
    IMAGE_HEIGHT,
    IMAGE_WIDTH,
    MAX_OBJECTS,
    RELATIONS,
    Palette,
    Scene,
    SceneObject,
)

Vector = tuple[float, float, float]

MIN_OBJECTS = 3
RADIUS = {"small": 0.35, "large": 0.7}
GROUND_HALF_WIDTH = 3.0
MIN_GAP = 0.25  # between the edges of two objects
MIN_OFFSET = 0.4  # along both axes, so that "left" and "behind" are never in doubt
TRIES_PER_OBJECT = 50

CAMERA = (7.48, -6.51, 5.34)  # it looks at the origin
CAMERA_JITTER = 0.5
FOCAL_LENGTH = 525.0  # pixels

_RIGHT_X, _RIGHT_Y = 0.6563, 0.7545
DIRECTIONS: dict[str, Vector] = {
    "left": (-_RIGHT_X, -_RIGHT_Y, 0.0),
    "right": (_RIGHT_X, _RIGHT_Y, 0.0),
    "behind": (-_RIGHT_Y, _RIGHT_X, 0.0),
    "front": (_RIGHT_Y, -_RIGHT_X, 0.0),
    "above": (0.0, 0.0, 1.0),
    "below": (0.0, 0.0, -1.0),
}


def sample_scene(rng: random.Random, palette: Palette) -> Scene:
    """A scene in CLEVR's format, without the fields that name its image."""
    count = rng.randint(MIN_OBJECTS, MAX_OBJECTS)
    while (placed := _scatter(rng, count)) is None:
        pass
    x, y, z = (axis + rng.uniform(-CAMERA_JITTER, CAMERA_JITTER) for axis in CAMERA)
    objects = []
    for size, position in placed:
        shape = rng.choice(ATTRIBUTES["shape"])
        objects.append(
            {
                "size": size,
                "color": rng.choice(palette[shape]),
                "material": rng.choice(ATTRIBUTES["material"]),
                "shape": shape,
                "rotation": round(rng.uniform(0, 360), 2),
                "3d_coords": position,
                "pixel_coords": project(position, camera=(x, y, z)),
            }
        )
    return {"objects": objects, "directions": DIRECTIONS, "relationships": relationships(objects)}


def relationships(objects: list[SceneObject]) -> dict[str, list[list[int]]]:
    """`result[r][i]` lists the objects that lie in direction r from object i."""
    result = {}
    for relation in RELATIONS:
        along = [_dot(thing["3d_coords"], DIRECTIONS[relation]) for thing in objects]
        result[relation] = [[j for j, there in enumerate(along) if there > here] for here in along]
    return result


def project(point: Vector, camera: Vector) -> tuple[int, int, float]:
    """The pixel column, pixel row and depth of a point."""
    x, y, z = camera
    ground, distance = math.hypot(x, y), math.hypot(x, y, z)
    right = (-y / ground, x / ground, 0.0)
    down = (x * z / (ground * distance), y * z / (ground * distance), -ground / distance)
    depth = distance - _dot(point, camera) / distance
    column = IMAGE_WIDTH / 2 + FOCAL_LENGTH * _dot(point, right) / depth
    row = IMAGE_HEIGHT / 2 + FOCAL_LENGTH * _dot(point, down) / depth
    return round(column), round(row), round(depth, 4)


def _scatter(rng: random.Random, count: int) -> list[tuple[str, Vector]] | None:
    """Sizes and centres, or None when the first objects leave no room for the next."""
    placed: list[tuple[str, Vector]] = []
    for _ in range(count):
        size = rng.choice(ATTRIBUTES["size"])
        for _ in range(TRIES_PER_OBJECT):
            x = round(rng.uniform(-GROUND_HALF_WIDTH, GROUND_HALF_WIDTH), 4)
            y = round(rng.uniform(-GROUND_HALF_WIDTH, GROUND_HALF_WIDTH), 4)
            centre = (x, y, RADIUS[size])
            if all(_apart(centre, other) for _, other in placed):
                placed.append((size, centre))
                break
        else:
            return None
    return placed


def _apart(a: Vector, b: Vector) -> bool:
    dx, dy = a[0] - b[0], a[1] - b[1]
    return (
        abs(dx * _RIGHT_X + dy * _RIGHT_Y) >= MIN_OFFSET
        and abs(dy * _RIGHT_X - dx * _RIGHT_Y) >= MIN_OFFSET
        and math.hypot(dx, dy) - a[2] - b[2] >= MIN_GAP  # a centre's height is the radius
    )


def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
