"""SigLIP's image tower (Zhai et al. 2023), pooled over each window of a pyramid.

SigLIP sums up a picture by letting one learned query attend to its patches. Here that query also
attends to the patches of each window alone, so every region lies in the space shared with text.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, UInt8
from PIL import Image

from universal_vqa.layers.pretrained import Attention, FeedForward, Norm, blank
from universal_vqa.vision.interface import Found, RegionNetwork
from universal_vqa.vision.pyramid import pyramid_boxes
from universal_vqa.vision.vit import Vit, VitSettings


class SiglipPyramid(RegionNetwork):
    """The region of grid 1 is SigLIP's own embedding of the picture."""

    def __init__(self, settings: VitSettings, grids: Sequence[int]):
        self.vit, self.grids, self.width = Vit(settings), tuple(grids), settings.width
        self.region_count = len(pyramid_boxes(grids))
        self.enough_side = 3 * settings.size  # or decoding a phone's picture outlasts the network
        self.probe, self.attention = blank(self.width), Attention(self.width, settings.heads)
        self.norm = Norm(self.width, settings.epsilon)
        self.feed_forward = FeedForward(self.width, settings.hidden, settings.activation)

    def pixels_seen(self) -> int:
        return self.vit.pixels_seen()

    def fit(self, image: Image.Image) -> UInt8[np.ndarray, "H W 3"]:
        return self.vit.fit(image)

    def regions(self, fitted: UInt8[Array, "B H W 3"], dtype: DTypeLike) -> Found:
        boxes = pyramid_boxes(self.grids)
        probes = jnp.broadcast_to(self.probe[...], (len(fitted), len(boxes), self.width))
        memory = self.attention.memory(self.vit(fitted))
        x = self.attention(probes, memory, jnp.asarray(self._patches_in(boxes))[None])
        return x + self.feed_forward(self.norm(x)), jnp.tile(boxes, (len(fitted), 1, 1))

    def _patches_in(self, boxes: np.ndarray) -> Bool[np.ndarray, "N P"]:
        """Those whose centres are inside or on the edge, and at least the nearest."""
        side = self.vit.grid
        centres = (np.indices((side, side))[::-1].reshape(2, -1).T + 0.5) / side
        middles, reach = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
        offsets = np.abs(centres - middles[:, None])
        return (offsets <= reach.clip(0.5 / side)[:, None] + 1e-6).all(2)
