"""Questions joined to the features of their images."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int

from universal_vqa.data.catalog import Dataset
from universal_vqa.data.feature_store import FeatureStore, Regions
from universal_vqa.data.table import Table, load_table
from universal_vqa.data.vocabulary import Rows, Vocabulary
from universal_vqa.errors import UserError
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

    def where(self, mask: Bool[np.ndarray, " Q"]) -> "Part":
        return dataclasses.replace(self, chosen=self.chosen & mask)


def open_store(dataset: Dataset, kind: str = "") -> FeatureStore:
    """The dataset's features of that kind, or the only kind that it has."""
    kinds = dataset.feature_kinds()
    if not kind and len(kinds) > 1:
        raise UserError(
            f"{dataset.name} has features of several kinds. Add --config.features=KIND, "
            f"with one of: {', '.join(kinds)}."
        )
    if not kinds or (kind and kind not in kinds):
        raise UserError(
            f"{dataset.name} has no {kind or 'region'} features. Run:\n"
            f"  uvqa extract {dataset.name} --features {kind or 'KIND'}"
        )
    return FeatureStore(dataset.feature_folder(kind or kinds[0]))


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
            f"({', '.join(missing[:3])}{', ...' if len(missing) > 3 else ''})."
        )
        if not skip_missing or not chosen.any():
            advice = f"Run `uvqa extract {dataset.name} --features {store.extractor.kind}`"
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
        counts = np.concatenate([store.counts for store in self.stores])[self._stored]
        self.region_shape = (len(counts), int(counts.max()), self.stores[0].extractor.width)

    def __len__(self) -> int:
        return len(self.rows.lengths)

    def regions(self, images: Int[np.ndarray, " I"]) -> Regions:
        result = Regions.blank(len(images), *self.region_shape[1:])
        stored = self._stored[images]
        for store, start in zip(self.stores, self._starts, strict=False):
            (places,) = np.nonzero((start <= stored) & (stored < start + len(store.counts)))
            store.read_into(result, places.tolist(), stored[places] - start)
        return result
