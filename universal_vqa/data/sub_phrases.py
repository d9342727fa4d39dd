"""The targets of the sub-phrase weighted answer loss: section 4.4 of the zero-shot paper."""

import collections
import functools
import itertools
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float32, Int32

from universal_vqa.data.vocabulary import commonest
from universal_vqa.scoring.vqa_text import ARTICLES, DIGITS

FUNCTION_WORDS = {
    *("of", "in", "on", "at", "to", "by", "for", "from", "with", "into", "onto", "near", "next"),
    *("and", "or", "that", "this", "which", "who", "while", "as", "is", "are", "has", "have"),
    *("it", "its", "his", "her", "their", "some", "very", "'s"),
}
CLOSERS = FUNCTION_WORDS - {"of"} | {"down", "under", "behind", "through", "inside", "around"}
OPENERS = CLOSERS | ARTICLES
# The subsequences of a phrase double with each word, so those of a long one skip its first words.
MAX_WORDS = 6
MAX_TARGETS = 32


class Targets(NamedTuple):
    """For each phrase, the answers that earn something. Padding scores zero."""

    answers: Int32[np.ndarray, "P K"]
    scores: Float32[np.ndarray, "P K"]


def sub_phrases(phrase: str) -> dict[str, float]:
    """The phrase and its parts, each weighted by its share of the words."""
    words = [word for word in phrase.split() if word not in ARTICLES]
    if len(words) < 2:
        return {phrase: 1.0}
    *before, last = words[-MAX_WORDS:]
    singles = (*words, _singular(last))
    parts: list[tuple[str, ...]] = [(word,) for word in singles if word not in FUNCTION_WORDS]
    for size in range(1, min(len(before) + 1, len(words) - 1)):
        parts += [(*kept, last) for kept in itertools.combinations(before, size)]
    if DIGITS.keys() & words:
        parts += [tuple(DIGITS.get(word, word) for word in part) for part in parts]
    return {phrase: 1.0} | {" ".join(part): len(part) / len(words) for part in parts}


def head_of(phrase: str, known: Container[str]) -> str:
    """What a person would answer: "signs" for "next to two red signs on a pole". The
    last words stay together if they are a `known` answer, such as "stop sign"."""
    if phrase in known:
        return phrase
    words = phrase.split()
    words = list(itertools.dropwhile(OPENERS.__contains__, words)) or words[-1:]
    words = list(itertools.takewhile(lambda word: word not in CLOSERS, words)) or words
    endings = (" ".join(words[start:]) for start in range(len(words)))
    return next((ending for ending in endings if ending in known), " ".join(words[-1:]))


def choose_answers(phrases: Mapping[str, int], most: int) -> list[str]:
    """The phrases and parts that carry the most weight, given how often each phrase occurs."""
    weights: Any = collections.Counter()  # of floats
    for phrase, count in phrases.items():
        for part, weight in sub_phrases(phrase).items():
            weights[part] += count * weight
    return commonest(weights, most=most or None)


def tabulate_targets(phrases: Sequence[str], ids: Mapping[str, int]) -> Targets:
    answers = np.zeros((len(phrases), MAX_TARGETS), np.int32)
    scores = np.zeros(answers.shape, np.float32)
    for row, phrase in enumerate(phrases):
        known = [(weight, ids[part]) for part, weight in sub_phrases(phrase).items() if part in ids]
        if best := sorted(known, reverse=True)[:MAX_TARGETS]:
            scores[row, : len(best)], answers[row, : len(best)] = zip(*best, strict=True)
    used = max(1, int(scores.any(0).sum()))
    return Targets(answers[:, :used], scores[:, :used])


@functools.cache
def _singular(noun: str) -> str:
    from lemminflect import getAllLemmas  # which imports spaCy

    return getAllLemmas(noun, upos="NOUN").get("NOUN", (noun,))[0]
