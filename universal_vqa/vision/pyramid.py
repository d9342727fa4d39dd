"""The spatial pyramid of Banerjee et al., "WeaQA" (2021), and a cheaper relative.

A k x k grid of windows that overlap by half has side 2 / (k + 1) and stride 1 / (k + 1). Regions
are in the order of grid, row and column.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Float32, Int32, UInt8
from PIL import Image

from universal_vqa.errors import UserError
from universal_vqa.layers.kernels import backend
from universal_vqa.layers.precision import upcast
from universal_vqa.vision.interface import Found, RegionNetwork
from universal_vqa.vision.pictures import resized
from universal_vqa.vision.resnet import ResNet
from universal_vqa.vision.sampling import area_weights, resize_weights

CANVAS = 640  # the longest side in COCO; a longer one is shrunk to this before it is cut
MIN_SIZE, MAX_SIZE, MAX_REGIONS = 32, 1024, 512
CPU_PATCHES = 4  # at a time, so that their maps stay in the cache


@dataclasses.dataclass(frozen=True)
class PyramidSettings:
    grids: Sequence[int]
    size: int  # the side of what the ResNet sees, in pixels

    def __post_init__(self) -> None:
        check_grids(self.grids)
        if not MIN_SIZE <= self.size <= MAX_SIZE:
            raise UserError(f"--size must lie between {MIN_SIZE} and {MAX_SIZE}, not {self.size}.")


def check_grids(grids: Sequence[int]) -> None:
    if min(grids, default=0) < 1 or sum(k * k for k in grids) > MAX_REGIONS:
        raise UserError(f"--grids takes positive numbers, for {MAX_REGIONS} regions at most.")


def pyramid_boxes(grids: Sequence[int]) -> Float32[np.ndarray, "N 4"]:
    boxes = [np.array([b, a, b + 2, a + 2]) / (k + 1) for k in grids for a, b in np.ndindex(k, k)]
    return np.array(boxes, np.float32)


class Canvas(NamedTuple):
    pixels: UInt8[np.ndarray, "... CANVAS CANVAS 3"]  # the picture is at the top left
    sides: Int32[np.ndarray, "... 2"]  # its height and width


class Grids(RegionNetwork):
    def __init__(self, resnet: ResNet, settings: PyramidSettings):
        self.resnet, self.grids, self.size = resnet, tuple(settings.grids), settings.size
        self.region_count, self.width = len(pyramid_boxes(self.grids)), resnet.width

    def _with_boxes(self, features: Float[Array, "B N D"]) -> Found:
        return features, jnp.tile(pyramid_boxes(self.grids), (len(features), 1, 1))


class Pyramid(Grids):
    """The paper's: each patch is resized and goes through the network by itself."""

    def pixels_seen(self) -> int:
        return self.region_count * self.size**2

    def fit(self, image: Image.Image) -> Canvas:
        width, height = (min(side, CANVAS) for side in image.size)
        pixels = np.zeros((CANVAS, CANVAS, 3), np.uint8)
        pixels[:height, :width] = resized(image, width, height)
        return Canvas(pixels, np.array([height, width], np.int32))

    def regions(self, fitted: Canvas, dtype: DTypeLike) -> Found:
        def describe(patches: Float[Array, "P S S 3"]) -> Float[Array, "P D"]:
            return upcast(self.resnet(patches, dtype)).mean((1, 2))

        patches = jax.vmap(self.patches)(fitted).reshape(-1, self.size, self.size, 3)
        if backend() == "cpu":
            turn = max(n for n in range(1, CPU_PATCHES + 1) if len(patches) % n == 0)
            features = jax.lax.map(describe, patches.reshape(-1, turn, *patches.shape[1:]))
        else:
            features = describe(patches)
        return self._with_boxes(features.reshape(-1, self.region_count, self.width))

    def patches(self, canvas: Canvas) -> Float[Array, "N S S 3"]:
        pixels, levels = jnp.asarray(canvas.pixels, jnp.float32), []
        for k in self.grids:
            rows, columns = (self._windows(k, side) for side in canvas.sides)
            strips = jnp.einsum("ayh,hwc->aywc", rows, pixels)
            patches = jnp.einsum("bxw,aywc->abyxc", columns, strips)
            levels.append(patches.reshape(k * k, self.size, self.size, 3))
        return jnp.concatenate(levels)

    def _windows(self, k: int, side: Int32[Array, ""]) -> Float[Array, "k S CANVAS"]:
        # Each edge at the nearest pixel, in integers so that every device rounds alike.
        edges = (2 * side * jnp.arange(k + 2) + k + 1) // (2 * k + 2)
        start = jnp.minimum(edges[:-2], side - 1)
        return resize_weights(start, jnp.maximum(edges[2:], start + 1), CANVAS, self.size)


class PooledPyramid(Grids):
    """Not the paper's: one pass over the whole picture, whose last maps are averaged in each box.

    A region's features therefore also depend on what surrounds it.
    """

    def pixels_seen(self) -> int:
        return self.size**2

    def fit(self, image: Image.Image) -> UInt8[np.ndarray, "S S 3"]:
        return resized(image, self.size, self.size)

    def regions(self, fitted: UInt8[Array, "B S S 3"], dtype: DTypeLike) -> Found:
        maps = upcast(self.resnet(fitted, dtype))
        cells = maps.shape[1]
        x1, y1, x2, y2 = jnp.asarray(pyramid_boxes(self.grids)).T * cells
        weights = area_weights(y1, y2, cells)[:, :, None] * area_weights(x1, x2, cells)[:, None]
        return self._with_boxes(jnp.einsum("nhw,bhwc->bnc", weights, maps))


PYRAMIDS: dict[str, type[Grids]] = {"pyramid": Pyramid, "pooled_pyramid": PooledPyramid}
