"""A metric's scores with their counts and intervals, and their gain over a baseline's."""

import collections
import statistics
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from jaxtyping import Int

from universal_vqa.scoring import intervals
from universal_vqa.scoring.intervals import Difference, Estimate, Marks
from universal_vqa.scoring.normalised import ANSWER_TYPES, answer_type
from universal_vqa.scoring.score import Labelled, Metric, Score

MEANS_OVER_TYPES = ("mean_per_type",)


class Scores(msgspec.Struct, kw_only=True):
    """In percent. docs/scores.md explains each field."""

    metric: str
    score: float
    interval: tuple[float, float] | None = None
    count: int = 0
    pictures: int | None = None
    by_type: dict[str, float] = {}
    measures: dict[str, float] = {}
    breakdowns: dict[str, dict[str, float]] = {}
    # Under "by_type", "measures" or a breakdown's name, those scores with counts and intervals.
    estimates: dict[str, dict[str, Estimate]] = {}


class Baseline(Scores, kw_only=True):
    gain: Difference | None = None  # the model's score less this one, on the same questions


class Guess(Baseline, kw_only=True):
    by: str  # what it goes by, in the place of the picture


class Marked(NamedTuple):
    """What some predictions earned."""

    score: Score
    marks: Marks

    def scores(self) -> Scores:
        score, marks, whole = self.score, self.marks, intervals.estimate(self.marks)
        plain = marks._replace(strata=np.zeros_like(marks.strata))
        estimates = {
            name: {group: intervals.estimate(plain.take(rows)) for group, rows in found.items()}
            for name, groups in {"by_type": score.types, **score.groups}.items()
            if (found := rows_by(groups))
        }
        for name, values in score.measure_marks.items():
            if (own := plain._replace(values=np.array(values, float)).scored).values.size:
                estimates.setdefault("measures", {})[name] = intervals.estimate(own)
        means = {
            name: {group: each.score for group, each in found.items()}
            for name, found in estimates.items()
        }
        return Scores(
            metric=score.metric,
            score=score.score,
            interval=whole.interval,
            count=whole.count,
            pictures=whole.pictures,
            by_type=dict(score.by_type) or means.get("by_type", {}),
            measures=dict(score.measures),
            breakdowns={name: means[name] for name in score.groups if name in means}
            | {name: dict(groups) for name, groups in score.breakdowns.items()},
            estimates=estimates,
        )

    def as_baseline(self, model: Marks) -> Baseline:
        """`model` are the marks that it is compared with."""
        gain = intervals.difference(model, self.marks)
        return Baseline(**msgspec.structs.asdict(self.scores()), gain=gain)


class Scorer:
    """A metric on some questions. Those without types of their own go by their answer's type."""

    def __init__(
        self, measure: Metric, questions: Sequence[Labelled], pictures: Iterable[Hashable]
    ):
        self.measure, self.questions, self.pictures = measure, questions, codes(pictures)
        self._answer_types: list[str] = []

    def __call__(self, predictions: Sequence[str]) -> Marked:
        score = self.measure(self.questions, predictions)
        if not any(score.types):
            score = score._replace(types=self._types_of_answers(score))
        elif not score.groups and score.by_type.keys() - ANSWER_TYPES:
            score = score._replace(groups={"answer_type": self._types_of_answers(score)})
        marks = Marks(
            np.array(score.marks, float), self.pictures, strata(score.metric, score.types)
        )
        return Marked(score, marks)

    def take(self, rows: Int[np.ndarray, " N"]) -> Scorer:
        questions = [self.questions[row] for row in rows.tolist()]
        return Scorer(self.measure, questions, self.pictures[rows].tolist())

    def _types_of_answers(self, score: Score) -> list[str | None]:
        self._answer_types = self._answer_types or [
            answer_type(main_answer(question)) for question in self.questions
        ]
        pairs = zip(self._answer_types, score.marks, strict=True)
        return [None if mark is None else kind for kind, mark in pairs]


def main_answer(question: Labelled) -> str:
    answers = question.answers
    return answers[0] if len(answers) == 1 else statistics.mode(answers)


def codes(labels: Iterable[Hashable]) -> Int[np.ndarray, " Q"]:
    """Each label's number, in the order of their first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.int64)


def strata(metric: str, types: Sequence[str | None]) -> Int[np.ndarray, " Q"]:
    return codes(types) if metric in MEANS_OVER_TYPES else np.zeros(len(types), np.int64)


def rows_by(groups: Sequence[str | None]) -> dict[str, Int[np.ndarray, " N"]]:
    """In the order of their names. A question without a group is in none."""
    rows = collections.defaultdict(list)
    for row, group in enumerate(groups):
        if group:
            rows[group].append(row)
    return {group: np.array(rows[group]) for group in sorted(rows)}
