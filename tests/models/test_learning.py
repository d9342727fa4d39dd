"""Each model learns, through the loop, what neither the question nor the image tells alone."""

import numpy as np
import pytest

import universal_vqa
from data_prep.datasets import Release
from data_prep.prepare import prepare
from universal_vqa.data.catalog import Protocol
from universal_vqa.data.feature_store import Extractor, writing_store
from universal_vqa.data.question import Question
from universal_vqa.models import MODELS

SHAPES, COLOURS = ("cube", "ball"), ("red", "green", "blue")
IMAGES = {"train": range(300), "val": range(300, 360)}
PAINT = np.random.default_rng(0).integers(len(COLOURS), size=(360, len(SHAPES)))


class TwoShapes(Release):
    """Without the question, the best guess is right two times in three."""

    protocol = Protocol("accuracy")

    def splits(self):
        return list(IMAGES)

    def questions(self, split):
        for image in IMAGES[split]:
            for shape, colour in zip(SHAPES, PAINT[image], strict=True):
                yield Question(f"{image}{shape}", str(image), f"the {shape}", [COLOURS[colour]])

    def collection(self, root):
        return "two_shapes"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("two_shapes"), np.random.default_rng(1)
    folder = prepare(TwoShapes(root), "custom", "shapes", root).feature_folder("paint")
    with writing_store(folder, Extractor("paint", 5)) as store:
        for image, colours in enumerate(PAINT):
            features = np.hstack([np.eye(2), np.eye(3)[colours]])
            store.add(str(image), rng.permutation(features), np.tile([0.2, 0.2, 0.6, 0.6], (2, 1)))
    return root


@pytest.mark.parametrize("model", MODELS)
def test_it_finds_the_colour_of_the_shape_that_is_asked_about(root, tmp_path, model):
    config = universal_vqa.load_config(f"configs/benchmark.py:model={model},dataset=shapes,small")
    (result,) = universal_vqa.train(config, tmp_path, root)
    assert result.score > 90
