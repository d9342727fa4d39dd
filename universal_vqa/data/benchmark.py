"""The questions that a zero-shot run is scored on, and the pictures that it must not learn from."""

import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from universal_vqa.data.catalog import Dataset, open_dataset
from universal_vqa.data.examples import find_store
from universal_vqa.data.feature_store import FeatureStore
from universal_vqa.data.learned import picture_digests
from universal_vqa.data.near_duplicates import near_duplicates
from universal_vqa.data.table import load_table
from universal_vqa.errors import UserError
from universal_vqa.text.tokenizer import WORDS


class Benchmark(NamedTuple):
    dataset: Dataset
    split: str

    @property
    def title(self) -> str:
        return f"{self.dataset.title}/{self.split}"

    def images(self) -> list[str]:
        return load_table(self.dataset, self.split, WORDS).images.names

    def store(self, like: FeatureStore) -> FeatureStore | None:
        """Its features from the same extractor, if any of its images has them."""
        folder = find_store(self.dataset.feature_folder(""), like.extractor, like.folder.name)
        store = FeatureStore(folder) if folder else None
        return store if store and any(image in store.rows for image in self.images()) else None

    def shows(self, images: Collection[str], collection: str, store: FeatureStore) -> set[str]:
        """Which of a collection's `images` its questions are about."""
        asked = picture_digests(self.dataset.collection, self.images())
        shown = set(itertools.compress(images, np.isin(picture_digests(collection, images), asked)))
        if collection != self.dataset.collection and (own := self.store(store)):
            shown.update(near_duplicates(images, store, self.images(), own))
        return shown


def open_benchmarks(root: Path, names: Sequence[str]) -> list[Benchmark]:
    """Each name is DATASET or DATASET/SPLIT."""
    benchmarks = []
    for name, _, split in (str(name).partition("/") for name in names if name != "none"):
        dataset = open_dataset(root, name)
        if not (splits := [split] if split else _splits(dataset)):
            raise UserError(
                f"Name one of {name}'s splits ({', '.join(dataset.splits)}), as in "
                f"--config.benchmarks={name}/{next(iter(dataset.splits))}."
            )
        for split in splits:
            dataset.check_split(split)
            benchmarks.append(Benchmark(dataset, split))
    return benchmarks


def _splits(dataset: Dataset) -> list[str]:
    return [split for split in dataset.splits if split in ("val", *dataset.protocol.eval_splits)]
