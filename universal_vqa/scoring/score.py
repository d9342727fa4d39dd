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
    def text(self) -> str: ...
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
    marks: Sequence[float | None]  # each question's, from 0 to 1; None if it is not scored
    types: Sequence[str | None]  # each question's place in `by_type`
    by_type: Mapping[str, float]  # the dataset's usual breakdown
    measures: Mapping[str, float] = {}  # its other official numbers
    breakdowns: Mapping[str, Mapping[str, float]] = {}  # its finer ones
    measure_marks: Mapping[str, Sequence[float | None]] = {}  # of the measures that are plain means
    groups: Mapping[str, Sequence[str | None]] = {}  # like `types`, for further breakdowns

    @property
    def questions(self) -> int:
        return sum(mark is not None for mark in self.marks)


Metric = Callable[[Sequence[Labelled], Sequence[str]], Score]  # a prediction for each question


def percent(marks: Iterable[float | None]) -> float:
    given = [mark for mark in marks if mark is not None]
    return 100 * statistics.fmean(given) if given else 0.0


def percent_by(
    groups: Iterable[str | None],
    marks: Sequence[float | None],
    mean: Callable[[Sequence[float]], float] = percent,
) -> dict[str, float]:
    """The mean mark in each group. A mark whose group is None is in none."""
    grouped = collections.defaultdict(list)
    for group, mark in zip(groups, marks, strict=True):
        if group is not None and mark is not None:
            grouped[group].append(mark)
    return {group: mean(grouped[group]) for group in sorted(grouped)}
