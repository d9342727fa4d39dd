"""Questions joined to the features of their images."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int

from universal_vqa.data.catalog import Dataset, kind_of
from universal_vqa.data.feature_store import Extractor, FeatureStore, Regions, read_extractor
from universal_vqa.data.table import Table, load_table
from universal_vqa.data.vocabulary import Rows, Vocabulary
from universal_vqa.errors import UserError, first_few
from universal_vqa.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Part:
    """Some of the questions of one split."""

    dataset: Dataset
    split: str
    table: Table
    store: FeatureStore
    chosen: Bool[np.ndarray, " Q"]

    def where(self, mask: Bool[np.ndarray, " Q"]) -> Part:
        return dataclasses.replace(self, chosen=self.chosen & mask)


def open_store(dataset: Dataset, name: str = "") -> FeatureStore:
    """The dataset's features of that name, which is KIND or KIND@LABEL, or its only ones."""
    names = [each for each in dataset.store_names() if name in ("", kind_of(each), each)]
    if not names:
        raise UserError(
            f"{dataset.name} has no {name or 'region'} features. Run:\n"
            f"  uvqa extract {dataset.name} --features {name or 'KIND'}"
        )
    if name not in names and len(names) > 1:
        lines = [
            f"  {each}: {read_extractor(dataset.feature_folder(each)).flags}" for each in names
        ]
        heading = (
            f"{dataset.name} has several sets of features. Add --config.features=NAME, one of:"
        )
        raise UserError("\n".join([heading, *lines]))
    return FeatureStore(dataset.feature_folder(names[0]))


def find_store(folder: Path, extractor: Extractor, name: str = "") -> Path | None:
    """That extractor's, in a collection's folder. `name` decides among imported ones."""
    stores = sorted(path.parent for path in folder.glob("*/store.json"))
    stores = [store for store in stores if kind_of(store.name) == extractor.kind]
    stores.sort(key=lambda store: store.name != name)
    return next((store for store in stores if read_extractor(store) == extractor), None)


def open_matching_store(dataset: Dataset, extractor: Extractor, name: str = "") -> FeatureStore:
    if not (folder := find_store(dataset.feature_folder(""), extractor, name)):
        raise UserError(
            f"{dataset.name} has no {extractor.kind} features made by {extractor}. Run:\n"
            f"  uvqa extract {dataset.name} {extractor.flags}"
        )
    return FeatureStore(folder)


def open_part(
    dataset: Dataset, split: str, store: FeatureStore, tokenizer: Tokenizer, skip_missing: bool
) -> Part:
    table = load_table(dataset, split, tokenizer)
    missing = [name for name in table.images.names if name not in store.rows]
    chosen = np.array([name in store.rows for name in table.images.names])[table.images.codes]
    if missing:
        problem = (
            f"{(~chosen).sum():,} of the {len(chosen):,} questions in {dataset.name}/{split} are "
            f"about {len(missing):,} images without {store.extractor.kind} features "
            f"({first_few(missing, 3)})."
        )
        if not skip_missing or not chosen.any():
            advice = f"Run `uvqa extract {dataset.name} --features {store.folder.name}`"
            if chosen.any():
                advice += ", or add --skip_missing to leave them out"
            raise UserError(f"{problem} {advice}.")
        logger.info(f"{problem} They are left out.")
    return Part(dataset, split, table, store, chosen)


class Examples:
    """The chosen questions of several parts, in order, with each of their images listed once."""

    def __init__(self, parts: Sequence[Part], vocabulary: Vocabulary):
        self.stores = list({part.store.folder: part.store for part in parts}.values())
        self._starts = np.cumsum([0, *(len(store.counts) for store in self.stores)])
        starts = {store.folder: self._starts[i] for i, store in enumerate(self.stores)}
        max_targets = max(part.table.answers.lengths.max(initial=1) for part in parts)
        pieces = []
        for part in parts:
            rows = vocabulary.encode(part.table, max_targets).take(part.chosen)
            stored = np.array([part.store.rows.get(name, -1) for name in part.table.images.names])
            pieces.append(rows._replace(image=starts[part.store.folder] + stored[rows.image]))
        rows = Rows(*map(np.concatenate, zip(*pieces, strict=True)))
        self._stored, image = np.unique(rows.image, return_inverse=True)
        self.rows = rows._replace(image=image.astype(np.int32))
        self.truncated = sum(
            int((part.table.words.lengths[part.chosen] > vocabulary.max_tokens).sum())
            for part in parts
        )
        self.region_counts = np.concatenate([store.counts for store in self.stores])[self._stored]
        most = int(self.region_counts.max())
        self.region_shape = (len(self._stored), most, self.stores[0].extractor.width)

    def __len__(self) -> int:
        return len(self.rows.lengths)

    def regions(self, images: Int[np.ndarray, " I"]) -> Regions:
        result = Regions.blank(len(images), *self.region_shape[1:])
        stored = self._stored[images]
        for store, start in zip(self.stores, self._starts, strict=False):
            (places,) = np.nonzero((start <= stored) & (stored < start + len(store.counts)))
            store.read_into(result, places.tolist(), stored[places] - start)
        return result
