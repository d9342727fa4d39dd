"""What a dataset's reader provides. Everything after it is shared."""

import abc
import filecmp
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from data_prep.datasets.picture_folder import pictures_under
from universal_vqa.data.catalog import Dataset, Protocol
from universal_vqa.data.question import MAX_CHARACTERS, Question
from universal_vqa.errors import UserError


class Release(abc.ABC):
    protocol: Protocol
    pattern: ClassVar[str] = ""  # of its question files' names; the first group is the split
    example: ClassVar[str] = ""  # one such name
    downloads: ClassVar[Sequence[str]] = ()  # the official addresses of its archives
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

    def picture_source(self, root: Path) -> Path:
        """Where extraction looks for pictures and scenes, unless it is told."""
        return self.path

    def check_splits(self, wanted: Iterable[str]) -> None:
        if absent := set(wanted).difference(present := self.splits()):
            raise UserError(f"{self.path} has no split {min(absent)!r}, only {', '.join(present)}.")

    def targets(self, question: Question) -> Mapping[str, float]:
        return dict.fromkeys(question.answers, 1.0)

    def spell(self, answer: str) -> str:
        """Somebody's prediction, in the form that the metric compares."""
        return answer

    @classmethod
    def key_of(cls, name: str, file_stem: str = "") -> str:
        """The key of the image that a file of features, called `file_stem`, calls `name`."""
        return name

    @classmethod
    def pictures(cls, dataset: Dataset, folder: Path) -> dict[str, Path]:
        """The picture files under `folder`, by image key."""
        found: dict[str, Path] = {}
        for path in pictures_under(folder):
            first = found.setdefault(path.stem, path)
            if first.parent != path.parent and not filecmp.cmp(first, path, shallow=False):
                raise UserError(f"{first} and {path} differ. Give --images a folder with only one.")
        return found


def text_problem(text: str) -> str:
    """What is wrong with a question's text, if anything, as the end of a sentence."""
    if not text.strip("?, \t\r\n"):
        return "has no text. Fill it in or remove it."
    if len(text) > MAX_CHARACTERS:
        return f"has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. Shorten it."
    return ""
