"""Which answers a model learns from a dataset, and what that choice costs."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np

from universal_vqa.data.catalog import Dataset
from universal_vqa.data.table import load_table
from universal_vqa.data.vocabulary import commonest
from universal_vqa.text.tokenizer import WORDS, Tokenizer


def learned_answers(
    dataset: Dataset, trained_on: Iterable[str], tokenizer: Tokenizer = WORDS, most: int = 0
) -> list[str]:
    """By the dataset's own rule, which counts each question's main answer."""
    protocol = dataset.protocol
    counts: collections.Counter[str] = collections.Counter()
    for split in {*protocol.answer_splits, *trained_on} & set(dataset.labelled):
        column = load_table(dataset, split, tokenizer).answers
        counts += column.counts(np.ones(len(column.lengths), bool), first_only=True)
    return commonest(counts, protocol.min_answer_count, most or protocol.max_answers)


def upper_bound(dataset: Dataset, split: str, answers: Sequence[str]) -> float:
    """The accuracy, in percent, of always giving the best of `answers`."""
    table, known = load_table(dataset, split, WORDS), set(answers)
    column = table.answers
    scores = table.scores * np.array([name in known for name in column.names])[column.codes]
    starts = np.cumsum(column.lengths) - column.lengths
    return 100 * float(np.maximum.reduceat(scores, starts).mean(dtype=np.float64))
