"""The questions that a zero-shot run is scored on, and the pictures that it must not learn from."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from universal_vqa.data.catalog import Dataset, open_dataset
from universal_vqa.data.feature_store import Extractor, FeatureStore
from universal_vqa.data.near_duplicates import near_duplicates, same_keys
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

    def store(self, extractor: Extractor) -> FeatureStore | None:
        """Its features from that extractor, if any of its images has them."""
        if extractor.kind not in self.dataset.feature_kinds():
            return None
        store = FeatureStore(self.dataset.feature_folder(extractor.kind))
        usable = store.extractor == extractor and not store.rows.keys().isdisjoint(self.images())
        return store if usable else None

    def shows(self, images: Collection[str], collection: str, store: FeatureStore) -> set[str]:
        """Which of a collection's `images` its questions are about."""
        if collection == self.dataset.collection:
            return same_keys(images, self.images())
        own = self.store(store.extractor)
        return near_duplicates(images, store, self.images(), own) if own else set()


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
