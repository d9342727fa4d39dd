"""Random datasets of the sizes that the two papers train on."""

import contextlib
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_prep.datasets.release import Release
from data_prep.prepare import prepare
from universal_vqa.data.catalog import Protocol, open_dataset, prepared_names
from universal_vqa.data.feature_store import Extractor, writing_store
from universal_vqa.data.question import Question

GRID_WIDTH = 512
PHRASE_WORDS = 300


class Shape(NamedTuple):
    regions: int
    tokens: int
    answers: int
    words: int  # the unknown word included
    width: int = 2048
    spatial_grid: bool = False
    kind: str = "custom"
    images: int = 1024  # too many for any processor's cache


SHAPES = {
    "clevr": Shape(15, 45, 28, 100, spatial_grid=True),
    "vqa2": Shape(36, 14, 3129, 19901),
    "captions": Shape(84, 14, 90_000, 30521, kind="captions"),
}


def shape_for(model: str, name: str) -> Shape:
    """The Encoder reads 84 patches and BERT's 30,522 pieces, and adds two markers to a text."""
    shape = SHAPES[name]
    if model != "encoder" or name == "captions":
        return shape
    width = shape.width + GRID_WIDTH * shape.spatial_grid
    return Shape(84, shape.tokens - 2, shape.answers, 30521, width)


def _phrase(answer: int) -> str:
    """Of the questions' words, so that pre-training's vocabulary does not grow with the answers."""
    return " ".join(f"w{word}" for word in divmod(answer, PHRASE_WORDS)).removeprefix("w0 ")


class RandomRelease(Release):
    """Full-length questions, in which every word and every answer occurs."""

    generated = True

    def __init__(self, shape: Shape, questions: int):
        super().__init__(Path())
        self.shape, self.count = shape, max(questions, shape.answers, shape.words // 10)
        self.protocol = Protocol(
            "accuracy", max_tokens=shape.tokens, spatial_grid=shape.spatial_grid
        )

    def splits(self) -> list[str]:
        return ["train"]

    def questions(self, split: str) -> Iterator[Question]:
        shape = self.shape
        for i in range(self.count):
            places = range(i * shape.tokens, (i + 1) * shape.tokens)
            text = " ".join(f"w{place % (shape.words - 1)}" for place in places)
            image, answer = str(i % shape.images), _phrase(i % shape.answers)
            origin: tuple = {"method": "template"}, {"caption": text, "objects": [image]}
            yield Question(str(i), image, text, [answer], *origin * (shape.kind == "captions"))

    def collection(self, root: Path) -> str:
        return f"random-{self.shape.images}x{self.shape.regions}x{self.shape.width}"


def prepare_random(root: Path, shape: Shape, questions: int) -> str:
    """The name of a dataset with at least so many questions. What `root` has already is kept."""
    release, rng = RandomRelease(shape, questions), np.random.default_rng(0)
    name = f"random-{release.count}-{zlib.crc32(repr(shape).encode()):08x}"
    if name not in prepared_names(root):
        with contextlib.redirect_stdout(sys.stderr):
            prepare(release, shape.kind, name, root)
    folder = open_dataset(root, name).feature_folder("random")
    features = rng.random((shape.regions, shape.width), np.float32)
    with writing_store(folder, Extractor("random", shape.width)) as writer:
        for image in range(shape.images):
            if str(image) not in writer:
                corners = np.sort(rng.random((shape.regions, 2, 2)), axis=1).reshape(-1, 4)
                writer.add(str(image), np.roll(features, image), corners)
    return name
