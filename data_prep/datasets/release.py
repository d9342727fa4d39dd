"""What a dataset's reader provides. Everything after it is shared."""

import abc
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from universal_vqa.data.catalog import Dataset, Protocol
from universal_vqa.data.question import Question

PICTURE_SUFFIXES = {".jpg", ".jpeg", ".png"}


class Release(abc.ABC):
    protocol: Protocol
    official_counts: ClassVar[Mapping[str, int]] = {}  # questions in each split
    generated: bool = False

    def __init__(self, path: Path):
        self.path = path

    @abc.abstractmethod
    def splits(self) -> list[str]:
        """Those that the source has."""

    @abc.abstractmethod
    def questions(self, split: str) -> Iterator[Question]:
        """In the order of the source, one at a time, without `targets`."""

    @abc.abstractmethod
    def collection(self, root: Path) -> str:
        """Names the images. Datasets with one name share features, so equal keys must mean equal
        pictures. `root` is the data folder."""

    def targets(self, question: Question) -> Mapping[str, float]:
        return dict.fromkeys(question.answers, 1.0)

    @classmethod
    def pictures(cls, dataset: Dataset, folder: Path) -> dict[str, Path]:
        """The picture files under `folder`, by image key."""
        paths = sorted(folder.rglob("*"))
        return {path.stem: path for path in paths if path.suffix.lower() in PICTURE_SUFFIXES}
