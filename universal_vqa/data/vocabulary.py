"""The words and answers that a model knows, and questions as its arrays."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int32

from universal_vqa.data.question import Question
from universal_vqa.data.table import Column, Table, tabulate
from universal_vqa.text.tokenizer import PADDING, UNKNOWN, WORDS, Tokenizer, tokenizer_for

RESERVED_WORDS = (PADDING, UNKNOWN)


class Rows(NamedTuple):
    """Questions as arrays."""

    tokens: Int32[np.ndarray, "Q T"]
    lengths: Int32[np.ndarray, " Q"]
    image: Int32[np.ndarray, " Q"]  # an index into the images of whatever holds these rows
    # The targets are sparse. Padding, and an answer outside the vocabulary, score zero.
    answers: Int32[np.ndarray, "Q K"]
    scores: Float32[np.ndarray, "Q K"]

    def take(self, chosen: np.ndarray) -> Rows:
        return Rows(*(column[chosen] for column in self))


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    words: Sequence[str]  # padding first
    answers: Sequence[str]
    max_tokens: int
    pieces: Sequence[str] = ()  # all that WordPiece may cut a word into; none for whole words
    word_rule: str = WORDS.name  # how whole words are found

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return tokenizer_for(self.pieces, self.word_rule)

    @functools.cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words)}

    @functools.cached_property
    def answer_ids(self) -> dict[str, int]:
        return {answer: i for i, answer in enumerate(self.answers)}

    @functools.cached_property
    def _target_ids(self) -> dict[str, int]:
        """A run of 0.1.0 may know "yes.", which is "yes" once its table is prepared again."""
        return {a.removesuffix("."): i for a, i in self.answer_ids.items()} | self.answer_ids

    @property
    def unknown_id(self) -> int:
        return self.word_ids[UNKNOWN]

    def encode(self, table: Table, max_targets: int = 1) -> Rows:
        words = _look_up(table.words, self.word_ids, self.unknown_id)
        answers = _look_up(table.answers, self._target_ids, -1)
        return Rows(
            table.words.padded(words, self.max_tokens),
            table.words.lengths.clip(1, self.max_tokens),
            table.images.codes,
            table.answers.padded(answers.clip(0), max_targets),
            table.answers.padded(table.scores * (answers >= 0), max_targets),
        )

    def encode_texts(self, texts: Iterable[str]) -> Rows:
        return self.encode(tabulate((Question("", "", text) for text in texts), self.tokenizer))


def commonest(
    counts: collections.Counter[str], min_count: int = 1, most: int | None = None
) -> list[str]:
    """Commonest first, and ties in alphabetical order, so that file order changes nothing."""
    ranked = sorted(counts, key=lambda name: (-counts[name], name))
    return [name for name in ranked if counts[name] >= min_count][:most]


def _look_up(column: Column, ids: dict[str, int], missing: int) -> Int32[np.ndarray, " total"]:
    return np.array([ids.get(name, missing) for name in column.names], np.int32)[column.codes]
