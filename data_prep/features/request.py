"""What an extractor is asked to do."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from universal_vqa.data.catalog import Dataset

if TYPE_CHECKING:
    from universal_vqa.data.feature_store import Extractor


@dataclasses.dataclass(frozen=True)
class Request:
    dataset: Dataset
    kind: str
    images: Path | None = None  # the folder of pictures, if not beside the questions
    origin: Path | None = None  # files to import, or a detector's run
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # of this kind

    @property
    def folder(self) -> Path:
        return self.dataset.feature_folder(self.kind)

    @property
    def begun(self) -> "Extractor | None":
        """What made the features that the store already has."""
        from universal_vqa.data.feature_store import FeatureStore

        has_shards = any(self.folder.glob("shard-*.json"))
        return FeatureStore(self.folder).extractor if has_shards else None

    @functools.cached_property
    def images_by_split(self) -> dict[str, list[str]]:
        """The keys of the images that questions ask about."""
        from universal_vqa.data.table import load_table
        from universal_vqa.text.tokenizer import WORDS

        dataset = self.dataset
        return {split: load_table(dataset, split, WORDS).images.names for split in dataset.splits}
