"""What every metric takes and gives."""

import collections
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol


class Labelled(Protocol):
    """The side of a question that a metric sees."""

    @property
    def id(self) -> str: ...
    @property
    def answers(self) -> Sequence[str]: ...
    @property
    def types(self) -> Mapping[str, str]: ...
    @property
    def details(self) -> Mapping[str, Any]: ...


class Score(NamedTuple):
    """In percent, except for GQA's distribution."""

    metric: str
    score: float
    questions: int
    by_type: Mapping[str, float]  # the dataset's usual breakdown
    measures: Mapping[str, float] = {}  # its other official numbers
    breakdowns: Mapping[str, Mapping[str, float]] = {}  # its finer ones

    def as_json(self) -> dict[str, Any]:
        return {key.replace("questions", "count"): value for key, value in self._asdict().items()}


Metric = Callable[[Sequence[Labelled], Sequence[str]], Score]  # a prediction for each question


def percent(marks: Sequence[float]) -> float:
    return 100 * statistics.fmean(marks) if marks else 0.0


def percent_by(
    groups: Iterable[str | None],
    marks: Sequence[float],
    mean: Callable[[Sequence[float]], float] = percent,
) -> dict[str, float]:
    """The mean mark in each group. A mark whose group is None is in none."""
    grouped = collections.defaultdict(list)
    for group, mark in zip(groups, marks, strict=True):
        if group is not None:
            grouped[group].append(mark)
    return {group: mean(grouped[group]) for group in sorted(grouped)}
