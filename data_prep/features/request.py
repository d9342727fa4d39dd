"""What an extractor is asked to do."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from universal_vqa.data.catalog import Dataset, kind_of

if TYPE_CHECKING:
    from universal_vqa.data.feature_store import Extractor


@dataclasses.dataclass(frozen=True)
class Request:
    dataset: Dataset
    name: str  # of the store: KIND, or KIND@LABEL
    images: Path | None = None  # the folder of pictures, if not beside the questions
    origin: Path | None = None  # files to import, or a detector's run
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # of this kind
    splits: Sequence[str] = ()  # by default all

    @property
    def kind(self) -> str:
        return kind_of(self.name)

    @property
    def begun(self) -> Extractor | None:
        """What made the features that the store of that name already has."""
        from universal_vqa.data.feature_store import read_extractor

        folder = self.dataset.feature_folder(self.name)
        return read_extractor(folder) if any(folder.glob("shard-*.json")) else None

    def folder_for(self, extractor: Extractor) -> Path:
        """Features unlike those of the first store of their kind go to another beside it."""
        from universal_vqa.data.examples import find_store

        stores = self.dataset.feature_folder("")
        if self.name != self.kind:
            return stores / self.name
        made_by = json.dumps([extractor.width, extractor.settings], sort_keys=True)
        label = f"@{hashlib.sha256(made_by.encode()).hexdigest()[:6]}" if self.begun else ""
        return find_store(stores, extractor, self.name) or stores / f"{self.kind}{label}"

    @functools.cached_property
    def images_by_split(self) -> dict[str, list[str]]:
        """The keys of the images that questions ask about."""
        from universal_vqa.data.table import load_table
        from universal_vqa.text.tokenizer import WORDS

        splits = self.splits or self.dataset.splits
        return {split: load_table(self.dataset, split, WORDS).images.names for split in splits}
