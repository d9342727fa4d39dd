"""Random datasets of the sizes that the two papers train on."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_prep.datasets.release import Release
from data_prep.prepare import prepare
from universal_vqa.data.catalog import Protocol
from universal_vqa.data.feature_store import Extractor, writing_store
from universal_vqa.data.question import Question

WIDTH = 2048
QUESTIONS_PER_IMAGE = 10


class Shape(NamedTuple):
    regions: int
    spatial_grid: bool  # which widens a region to 2,560
    tokens: int
    answers: int
    words: int  # the unknown word included


SHAPES = {"clevr": Shape(15, True, 45, 28, 100), "vqa2": Shape(36, False, 14, 3129, 19901)}


class RandomRelease(Release):
    """Full-length questions. A second split, never trained on, holds every answer."""

    generated = True

    def __init__(self, shape: Shape, questions: int):
        super().__init__(Path())
        self.shape, self.sizes = shape, {"train": questions, "answers": shape.answers}
        self.images = -(-questions // QUESTIONS_PER_IMAGE)
        self.protocol = Protocol(
            "accuracy",
            max_tokens=shape.tokens,
            spatial_grid=shape.spatial_grid,
            answer_splits=("answers",),
        )
        # Words past the length limit are cut, but still enter the vocabulary.
        self.length = max(shape.tokens, -(-shape.words // questions))

    def splits(self) -> list[str]:
        return list(self.sizes)

    def questions(self, split: str) -> Iterator[Question]:
        for i in range(self.sizes[split]):
            words = (
                f"w{(i * self.length + t) % (self.shape.words - 1)}" for t in range(self.length)
            )
            yield Question(
                str(i), str(i % self.images), " ".join(words), [str(i % self.shape.answers)]
            )

    def collection(self, root: Path) -> str:
        return f"random-{self.shape.regions}-{self.images}"


def prepare_random(root: Path, name: str, shape: Shape, questions: int) -> None:
    release, rng = RandomRelease(shape, questions), np.random.default_rng(0)
    dataset = prepare(release, "custom", name, root)
    with writing_store(dataset.feature_folder("random"), Extractor("random", WIDTH)) as writer:
        for image in range(release.images):
            corners = np.sort(rng.random((shape.regions, 2, 2)), axis=1).reshape(-1, 4)
            writer.add(str(image), rng.random((shape.regions, WIDTH), np.float32), corners)
