"""95% intervals of a score, and of the difference between two on the same questions.

Pictures are the independent draws, since one picture's questions succeed and fail together. A score
is a mean over strata of the mean mark in each: there is one stratum, except in a mean over types.
`benchmarks/coverage.py` measures how often these intervals hold the truth.
"""

import math
from typing import NamedTuple

import msgspec
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import stdtr, stdtrit

LEVEL = 0.95
# A few pictures that happen to agree must not pass for certainty. So the spread is that of the
# pictures and of this much of an imagined one that disagrees.
IMAGINED = 0.2


class Estimate(msgspec.Struct, kw_only=True):
    """In percent."""

    score: float
    interval: tuple[float, float]
    count: int  # of questions
    pictures: int


class Difference(msgspec.Struct, kw_only=True):
    """One score less another, in points."""

    difference: float
    interval: tuple[float, float]
    p_value: float  # two-sided, and below 0.05 exactly when the interval leaves out zero
    count: int
    pictures: int

    @property
    def could_be_chance(self) -> bool:
        return self.p_value >= 1 - LEVEL


class Marks(NamedTuple):
    values: Float[np.ndarray, " Q"]  # what each question earned, from 0 to 1; NaN if not scored
    pictures: Int[np.ndarray, " Q"]
    strata: Int[np.ndarray, " Q"]

    def take(self, chosen: Bool[np.ndarray, " Q"] | Int[np.ndarray, " N"]) -> Marks:
        return Marks(*(column[chosen] for column in self))

    @property
    def scored(self) -> Marks:
        return self.take(~np.isnan(self.values))


class Spread(NamedTuple):
    mean: float
    variance: float  # of that mean
    picture_weight: float  # in the mean, of a typical picture
    question_weight: float
    questions: int
    pictures: int

    @property
    def degrees_of_freedom(self) -> float:
        """Pictures of unequal weight count as fewer."""
        return max(1 / self.picture_weight - 1, 1)

    @property
    def quantile(self) -> float:
        return float(stdtrit(self.degrees_of_freedom, (1 + LEVEL) / 2))


def estimate(marks: Marks) -> Estimate:
    """Wilson's interval, for the number of independent marks that would spread as these do.

    At a score of 0 or 100 that is the number of pictures.
    """
    spread = _spread(marks.scored)
    mean, weight = min(spread.mean, 1), spread.picture_weight
    draws = (mean * (1 - mean) + IMAGINED * weight) / (spread.variance + IMAGINED * weight**2)
    pull = spread.quantile**2 / draws
    reach = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    low, high = ((mean + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return Estimate(
        score=100 * mean,
        interval=_in_percent(low, high),
        count=spread.questions,
        pictures=spread.pictures,
    )


def difference(first: Marks, second: Marks) -> Difference:
    """Student's interval and test, on the differences between each question's two marks."""
    spread = _spread(first._replace(values=first.values - second.values).scored)
    # The imagined picture's questions are each won by the toss of a coin.
    error = math.sqrt(spread.variance + spread.picture_weight * spread.question_weight)
    reach = spread.quantile * error
    return Difference(
        difference=100 * spread.mean,
        interval=_in_percent(max(spread.mean - reach, -1), min(spread.mean + reach, 1)),
        p_value=float(2 * stdtr(spread.degrees_of_freedom, -abs(spread.mean) / error)),
        count=spread.questions,
        pictures=spread.pictures,
    )


def _spread(marks: Marks) -> Spread:
    """The cluster-robust variance, with each picture's pull on its stratum's mean undone (CR2)."""
    pictures, strata = _numbered(marks.pictures), _numbered(marks.strata)
    sizes = np.bincount(strata)
    means, weights = np.bincount(strata, marks.values) / sizes, 1 / (len(sizes) * sizes[strata])
    cells = _numbered(pictures * len(sizes) + strata)
    others = (sizes[strata] - np.bincount(cells)[cells]).clip(1) / sizes[strata]
    residuals = weights * (marks.values - means[strata]) / np.sqrt(others)
    return Spread(
        mean=float(means.mean()),
        variance=float(np.square(np.bincount(pictures, residuals)).sum()),
        picture_weight=float(np.square(np.bincount(pictures, weights)).sum()),
        question_weight=float(np.square(weights).sum()),
        questions=len(pictures),
        pictures=int(pictures.max()) + 1,
    )


def _numbered(labels: Int[np.ndarray, " Q"]) -> Int[np.ndarray, " Q"]:
    return np.unique(labels, return_inverse=True)[1]


def _in_percent(low: float, high: float) -> tuple[float, float]:
    return round(100 * low, 6) + 0.0, round(100 * high, 6) + 0.0  # which has no negative zero
