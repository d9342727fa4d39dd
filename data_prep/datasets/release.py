"""What a dataset's reader provides. Everything after it is shared."""

import abc
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from data_prep.datasets.picture_folder import pictures_under
from universal_vqa.data.catalog import Dataset, Protocol
from universal_vqa.data.question import MAX_CHARACTERS, Question


class Release(abc.ABC):
    protocol: Protocol
    official_counts: ClassVar[Mapping[str, int]] = {}  # questions in each split
    flags: ClassVar[tuple[str, ...]] = ()  # the keywords that its constructor also takes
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

    def spell(self, answer: str) -> str:
        """Somebody's prediction, in the form that the metric compares."""
        return answer

    @classmethod
    def key_of(cls, stem: str) -> str:
        """The key of the image whose file, or file of features, has this stem."""
        return stem

    @classmethod
    def pictures(cls, dataset: Dataset, folder: Path) -> dict[str, Path]:
        """The picture files under `folder`, by image key."""
        return {cls.key_of(path.stem): path for path in pictures_under(folder)}


def text_problem(text: str) -> str:
    """What is wrong with a question's text, if anything, as the end of a sentence."""
    if not text.strip("?, \t\r\n"):
        return "has no text. Fill it in or remove it."
    if len(text) > MAX_CHARACTERS:
        return f"has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. Shorten it."
    return ""
