"""A split as arrays. They depend on no vocabulary, so they are built once and cached."""

import array
import collections
import contextlib
import itertools
import json
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int

from universal_vqa.data.catalog import Dataset
from universal_vqa.data.question import Question
from universal_vqa.data.question_set import read_questions
from universal_vqa.files import replacing
from universal_vqa.text.tokenizer import Tokenizer

ABSENT_OR_DAMAGED = (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile)


class Column(NamedTuple):
    """A list of strings for each question, stored end to end as indices into `names`."""

    names: list[str]
    codes: Int[np.ndarray, " total"]
    lengths: Int[np.ndarray, " Q"]

    def counts(self, chosen: np.ndarray, first_only: bool = False) -> collections.Counter[str]:
        """How often each name occurs in the questions that the mask `chosen` picks."""
        picked = np.repeat(chosen, self.lengths)
        if first_only:
            picked &= self._places() == 0
        tally = np.bincount(self.codes[picked], minlength=len(self.names)).tolist()
        return +collections.Counter(dict(zip(self.names, tally, strict=True)))

    def padded(self, values: np.ndarray, width: int) -> np.ndarray:
        """`values`, which run parallel to `codes`, as [Q, width]: cut, or padded with zeros."""
        result = np.zeros((len(self.lengths), width), values.dtype)
        result[np.arange(width) < self.lengths[:, None]] = values[self._places() < width]
        return result

    def _places(self) -> Int[np.ndarray, " total"]:
        starts = np.cumsum(self.lengths) - self.lengths
        return np.arange(len(self.codes)) - np.repeat(starts, self.lengths)


class Table(NamedTuple):
    words: Column
    answers: Column
    images: Column  # one each
    scores: Float32[np.ndarray, " total"]  # parallel to `answers.codes`


def tabulate(questions: Iterable[Question], tokenizer: Tokenizer) -> Table:
    words, answers, images = ColumnBuilder(), ColumnBuilder(), ColumnBuilder()
    scores = array.array("f")
    for question in questions:
        words.add(tokenizer.split(question.text))
        answers.add(list(question.targets))
        images.add([question.image])
        scores.extend(question.targets.values())
    return Table(words.build(), answers.build(), images.build(), np.asarray(scores))


def load_table(dataset: Dataset, split: str, tokenizer: Tokenizer) -> Table:
    dataset.check_split(split)
    path = dataset.folder / f"table-{split}-{tokenizer.name}.npz"
    return cached(path, Table, lambda: tabulate(read_questions(dataset, split), tokenizer))


def cached[Columns: NamedTuple](
    path: Path, kind: type[Columns], build: Callable[[], Columns]
) -> Columns:
    """What `build` returns, kept in `path`: a tuple of columns, then any plain arrays."""
    with contextlib.suppress(*ABSENT_OR_DAMAGED), np.load(path) as stored:
        columns = [
            Column(names, stored[f"codes{i}"], stored[f"lengths{i}"])
            for i, names in enumerate(json.loads(stored["names"].tobytes()))
        ]
        return kind._make([*columns, *(stored[name] for name in kind._fields[len(columns) :])])
    table = build()
    columns = [field for field in table if isinstance(field, Column)]
    arrays: dict = dict(list(table._asdict().items())[len(columns) :])
    arrays["names"] = np.frombuffer(json.dumps([c.names for c in columns]).encode(), np.uint8)
    for i, column in enumerate(columns):
        arrays |= {f"codes{i}": column.codes, f"lengths{i}": column.lengths}
    # Data on a read-only disk goes without the cache.
    with contextlib.suppress(OSError), replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)
    return table


class ColumnBuilder:
    def __init__(self) -> None:
        self.index: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        self.codes, self.lengths = array.array("i"), array.array("i")

    def add(self, names: Sequence[str]) -> None:
        self.codes.extend(map(self.index.__getitem__, names))
        self.lengths.append(len(names))

    def build(self) -> Column:
        return Column(list(self.index), np.asarray(self.codes), np.asarray(self.lengths))
