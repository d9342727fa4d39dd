"""Where each synthetic question came from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int32

from universal_vqa.data.catalog import Dataset
from universal_vqa.data.examples import Part
from universal_vqa.data.question import Question
from universal_vqa.data.question_set import read_questions
from universal_vqa.data.table import Column, ColumnBuilder, cached


class Provenance(NamedTuple):
    """One entry in each column for each question."""

    methods: Column
    captions: Column
    objects: Column  # all those of its image, as one string


class Labels(NamedTuple):
    names: list[str]
    codes: Int32[np.ndarray, " Q"]


def load_provenance(dataset: Dataset, split: str) -> Provenance:
    path = dataset.folder / f"origins-{split}.npz"
    return cached(path, Provenance, lambda: _tabulate(read_questions(dataset, split)))


def chosen_labels(parts: Sequence[Part], columns: Iterable[Column]) -> Labels:
    """Each part's column, which has one entry a question, in the order of `Examples`. Only the
    names that a chosen question has are kept."""
    index: dict[str, int] = {}
    codes = []
    for part, column in zip(parts, columns, strict=True):
        used, places = np.unique(column.codes[part.chosen], return_inverse=True)
        joined = [index.setdefault(column.names[code], len(index)) for code in used.tolist()]
        codes.append(np.array(joined, np.int32)[places])
    return Labels(list(index), np.concatenate(codes))


def _tabulate(questions: Iterable[Question]) -> Provenance:
    methods, captions, objects = ColumnBuilder(), ColumnBuilder(), ColumnBuilder()
    for question in questions:
        methods.add([question.types["method"]])
        captions.add([question.details["caption"].rstrip(" .")])
        objects.add(["|".join(question.details["objects"])])
    return Provenance(methods.build(), captions.build(), objects.build())
