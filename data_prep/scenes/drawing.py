"""Pictures of generated scenes, in CLEVR's colours.

Each object is ray-cast by itself, seen from the camera's elevation, and scaled to the height of its
box. Near ones are painted over far ones. Nothing is reflected but the sky and the ground.
"""

import functools
import json
import math
import random
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32
from PIL import Image

from data_prep.scenes.boxes import pixel_box
from data_prep.scenes.world import IMAGE_HEIGHT, IMAGE_WIDTH, Scene, SceneObject

vector = functools.partial(np.array, dtype=np.float32)

COLOURS = {  # as CLEVR's materials have them
    "gray": (87, 87, 87),
    "red": (173, 35, 35),
    "blue": (42, 75, 215),
    "green": (29, 105, 20),
    "brown": (129, 74, 25),
    "purple": (129, 38, 192),
    "cyan": (41, 208, 208),
    "yellow": (255, 238, 51),
}
GAMMA = 2.2
SUPERSAMPLING = 2
ELEVATION = math.radians(30)
# In an object's frame x points right, y away from the camera and z up, and its radius is 1.
RIGHT = vector([1, 0, 0])
UP = vector([0, math.sin(ELEVATION), math.cos(ELEVATION)])
AHEAD = vector([0, math.cos(ELEVATION), -math.sin(ELEVATION)])
LAMPS = vector([[-0.7, -0.9, 1.0], [0.9, -0.5, 0.7], [0.2, 0.7, 1.0]])  # key, fill and back
LAMP_POWERS = vector([0.24, 0.08, 0.1])
AMBIENT = 0.05

Vectors = Float32[np.ndarray, "H W 3"]
Values = Float32[np.ndarray, "H W"]


class Drawing(NamedTuple):
    picture: Image.Image
    fewest_pixels: int  # that show of any one object


def draw_scene(scene: Scene) -> Drawing:
    """The lamps move a little from scene to scene, as a function of the scene."""
    rng = random.Random(json.dumps(scene["objects"]))
    lamps = _unit(LAMPS + vector([[rng.uniform(-0.2, 0.2) for _ in lamp] for lamp in LAMPS]))
    things = sorted(scene["objects"], key=lambda thing: -thing["pixel_coords"][2])
    boxes = [pixel_box(thing, scene["directions"]["right"]) for thing in things]
    picture = _ground(boxes, brightness=rng.uniform(0.92, 1.08))
    owners = Image.new("L", picture.size)  # of each pixel; 0 is the ground
    for number, (thing, (x1, y1, x2, y2)) in enumerate(zip(things, boxes, strict=True), 1):
        sprite = _sprite(thing, round(x2 - x1), round(y2 - y1), lamps)
        corner = round(x1), round(y1)
        picture.paste(sprite, corner, sprite)
        owners.paste(number, corner, sprite.getchannel("A").convert("1", dither=Image.Dither.NONE))
    return Drawing(picture, min(owners.histogram()[1 : 1 + len(things)], default=0))


def _ground(boxes: list[tuple[float, float, float, float]], brightness: float) -> Image.Image:
    """Lighter towards the front right, with a soft shadow to the right of each object's foot."""
    x, y = np.arange(IMAGE_WIDTH, dtype="f4"), np.arange(IMAGE_HEIGHT, dtype="f4")[:, None]
    grey = brightness * (102 + y / IMAGE_HEIGHT * (20 + 40 * x / IMAGE_WIDTH))
    for x1, _, x2, y2 in boxes:
        side = x2 - x1
        across = np.exp(-(((x - x1 - 0.8 * side) / (0.6 * side)) ** 2))
        along = np.exp(-(((y - y2 + 0.25 * side) / (0.25 * side)) ** 2))
        grey *= 1 - 0.5 * across * along
    return Image.fromarray(grey.astype(np.uint8)).convert("RGB")


def _sprite(thing: SceneObject, width: int, height: int, lamps: np.ndarray) -> Image.Image:
    turn = math.radians(thing["rotation"])
    cos, sin = math.cos(turn), math.sin(turn)
    reach = abs(cos) + abs(sin) if thing["shape"] == "cube" else 1  # away from the camera
    top = 1 if thing["shape"] == "sphere" else UP[2] + UP[1] * reach
    across, down = (
        (np.arange(SUPERSAMPLING * side, dtype="f4") + 0.5) / SUPERSAMPLING - side / 2
        for side in (width, height)
    )
    rays = (across[:, None] * RIGHT - down[:, None, None] * UP) * np.float32(2 * top / height)

    slabs = vector([[0, 0, 1], [cos, sin, 0], [-sin, cos, 0]])
    solids = {
        "sphere": lambda: [_through_quadric(rays, vector([1, 1, 1]))],
        "cylinder": lambda: [
            _through_quadric(rays, vector([1, 1, 0])),
            _through_slab(rays, slabs[0]),
        ],
        "cube": lambda: [_through_slab(rays, axis) for axis in slabs],
    }
    hit, normals = _intersection(solids[thing["shape"]]())
    light = _shade(normals, thing, lamps, heights=rays[..., 2])
    rgba = np.dstack([light.clip(0, 1) ** (1 / GAMMA), hit])
    return Image.fromarray((255 * rgba).astype(np.uint8)).reduce(SUPERSAMPLING)


Passage = tuple[Values, Values, Vectors]  # where each ray enters and leaves, and the first normal


def _through_slab(rays: Vectors, axis: Float32[np.ndarray, " 3"]) -> Passage:
    speed = float(AHEAD @ axis) or 1e-9
    middle, half = -(rays @ axis) / speed, 1 / abs(speed)
    return (
        middle - half,
        middle + half,
        np.broadcast_to(-math.copysign(1, speed) * axis, rays.shape),
    )


def _through_quadric(rays: Vectors, axes: Float32[np.ndarray, " 3"]) -> Passage:
    """The points whose coordinates along those axes have a length of at most 1."""
    direction = AHEAD * axes
    a, b, c = direction @ direction, rays @ direction, rays**2 @ axes - 1
    discriminant = b**2 - a * c
    half = np.sign(discriminant) * np.sqrt(np.abs(discriminant)) / a  # negative for a miss
    enters = -b / a - half
    return enters, -b / a + half, rays * axes + enters[..., None] * direction


def _intersection(passages: list[Passage]) -> tuple[Bool[np.ndarray, "H W"], Vectors]:
    enters, leaves, normals = passages[0]
    for next_enters, next_leaves, next_normals in passages[1:]:
        normals = np.where((next_enters > enters)[..., None], next_normals, normals)
        enters, leaves = np.maximum(enters, next_enters), np.minimum(leaves, next_leaves)
    return enters <= leaves, normals


def _shade(normals: Vectors, thing: SceneObject, lamps: np.ndarray, heights: Values) -> Vectors:
    colour = vector(COLOURS[thing["color"]]) / 255
    if thing["material"] == "rubber":
        return (AMBIENT + (normals @ lamps.T).clip(0) @ LAMP_POWERS)[..., None] * colour * 1.3
    mirrored = AHEAD - 2 * (normals @ AHEAD)[..., None] * normals
    # The ground is bright and the sky dark. Low down, a face mirrors the object's own shadow.
    surroundings = np.where(mirrored[..., 2] < 0, 0.2 + 0.1 * heights, 0.05)
    glints = np.exp(40 * (mirrored @ lamps.T - 1).clip(-2, 0)) @ LAMP_POWERS
    streaks = np.exp(-60 * (normals[..., 0] + 0.4) ** 2) * (thing["shape"] == "cylinder")
    return (surroundings + 0.5 * streaks)[..., None] * colour + glints[..., None] * (1 + 6 * colour)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
