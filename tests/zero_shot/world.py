"""Eighty pictures whose colour shows in their features."""

import numpy as np

from universal_vqa.data.feature_store import Extractor
from universal_vqa.vision.pyramid import pyramid_boxes

COLOURS = ("red", "blue")
IMAGES = list(range(1, 81))  # the last four have no captions
SCORED = {"captions": IMAGES[60:66], "vqa2": IMAGES[66:78], "gqa": [*IMAGES[50:57], 79, 80]}
EXTRACTOR = Extractor("pyramid", 32, {"grids": [1, 3]})


def coco_name(image):
    return f"COCO_train2014_{image:012}.jpg"


def add_features(store, key, image, resaved=None):
    features = np.random.default_rng(image).random((10, 32))
    features[:, image % 2] += 4
    if resaved:
        features += resaved.normal(0, 0.05, features.shape)
    store.add(key, features, pyramid_boxes([1, 3]))
