"""The Vision Transformer (Dosovitskiy et al. 2021), as BLIP and SigLIP have it."""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8
from PIL import Image

from universal_vqa.layers.pretrained import Dense, Norm, PreNormLayer, StackSettings, blank
from universal_vqa.vision.interface import Found, RegionNetwork


@dataclasses.dataclass(frozen=True)
class VitSettings(StackSettings):
    size: int  # of the square to which a picture is squeezed
    patch: int
    class_token: bool
    mean: Sequence[float]  # of each channel, from 0 to 1
    deviation: Sequence[float]
    resample: int  # one of Pillow's filters


class Vit(RegionNetwork):
    """Each patch is a region. A class token comes first, with the whole picture as its box."""

    def __init__(self, settings: VitSettings):
        self.settings, self.width = settings, settings.width
        self.grid = settings.size // settings.patch
        self.region_count = self.grid**2 + settings.class_token
        self.embed = Dense(3 * settings.patch**2, settings.width)
        if settings.class_token:
            self.class_token = blank(settings.width)
        self.positions = blank(self.region_count, settings.width)
        self.layers = nnx.List(PreNormLayer(settings) for _ in range(settings.layers))
        self.norm = Norm(settings.width, settings.epsilon)

    def __call__(self, pixels: UInt8[Array, "B H W 3"]) -> Float[Array, "B N D"]:
        settings, grid, patch = self.settings, self.grid, self.settings.patch
        x = (pixels / 255 - jnp.array(settings.mean)) / jnp.array(settings.deviation)
        x = x[:, : grid * patch, : grid * patch].reshape(len(x), grid, patch, grid, -1)
        x = self.embed(x.swapaxes(2, 3).reshape(len(x), grid**2, -1))
        if settings.class_token:
            x = jnp.concatenate([jnp.tile(self.class_token[...], (len(x), 1, 1)), x], 1)
        x += self.positions[...]
        for layer in self.layers:
            x = layer(x)
        return self.norm(x)

    def pixels_seen(self) -> int:
        return self.settings.size**2

    def fit(self, image: Image.Image) -> UInt8[np.ndarray, "H W 3"]:
        return np.asarray(image.resize((self.settings.size,) * 2, self.settings.resample))

    def regions(self, fitted: UInt8[Array, "B H W 3"], dtype: DTypeLike) -> Found:
        y, x = np.divmod(np.arange(self.grid**2), self.grid)
        boxes = np.stack([x, y, x + 1, y + 1], 1) / self.grid
        boxes = np.vstack([[0, 0, 1, 1], boxes]) if self.settings.class_token else boxes
        return self(fitted), jnp.tile(boxes.astype(np.float32), (len(fitted), 1, 1))
