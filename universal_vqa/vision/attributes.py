"""A detector's regions, each described by what the detector takes it for.

A class such as "large red metal cube" is made of words, and a region's features are the chance of
each. The head's own features hold much else, which a narrow model would have to learn to ignore.
"""

from collections.abc import Sequence

import jax
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, UInt8
from PIL import Image

from universal_vqa.vision.detector import FasterRcnn
from universal_vqa.vision.interface import Found, RegionNetwork


class Attributes(RegionNetwork):
    def __init__(self, detector: FasterRcnn, classes: Sequence[str]):
        self.detector, self.classes = detector, tuple(classes)
        self.words = tuple(sorted({word for name in classes for word in name.split()}))
        self.region_count, self.width = detector.region_count, len(self.words)

    def pixels_seen(self) -> int:
        return self.detector.pixels_seen()

    def fit(self, image: Image.Image) -> UInt8[np.ndarray, "H W 3"]:
        return self.detector.fit(image)

    def regions(self, fitted: UInt8[Array, "B H W 3"], dtype: DTypeLike) -> Found:
        features, boxes = self.detector.regions(fitted, dtype)
        chances = jax.nn.softmax(self.detector.classifier(features))[..., 1:]  # 0 is background
        has_word = np.array([np.isin(self.words, name.split()) for name in self.classes], "f")
        return chances @ has_word, boxes
