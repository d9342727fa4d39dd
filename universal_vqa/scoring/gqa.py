"""GQA's metrics. Only balanced questions are scored; the others serve consistency."""

import collections
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from universal_vqa.scoring.score import Labelled, Score, percent, percent_by

COMMON_ATTRIBUTES = ("color", "material", "shape")

Answered = Sequence[tuple[Labelled, str]]


def gqa_accuracy(questions: Sequence[Labelled], predictions: Sequence[str]) -> Score:
    """A measure is left out when the questions lack what it needs."""
    everything = list(zip(questions, predictions, strict=True))
    right = {question.id: question.answers[0] == given for question, given in everything}
    marks = [right[q.id] if q.details["balanced"] else None for q in questions]
    answered = [pair for pair in everything if pair[0].details["balanced"]]

    def each(mark: Callable[[Labelled, str], Any]) -> list[Any]:
        return [mark(q, given) if q.details["balanced"] else None for q, given in everything]

    def by(name: str) -> dict[str, float]:
        return percent_by((question.types.get(name) for question in questions), marks)

    types = each(lambda q, _: q.types["structural"])
    means = {
        "binary": each(lambda q, _: None if q.types["structural"] == "query" else right[q.id]),
        "open": each(lambda q, _: right[q.id] if q.types["structural"] == "query" else None),
    }
    if all("valid" in question.details for question, _ in answered):
        means["validity"] = each(lambda q, given: given in _choices(q, "valid"))
        means["plausibility"] = each(lambda q, given: given in _choices(q, "plausible"))
    if all(other in right for question, _ in answered for other in question.details["entailed"]):
        means["consistency"] = each(lambda q, _: _consistency(q, right))
    measures = {name: percent(values) for name, values in means.items()}
    measures["distribution"] = _distribution(answered)
    finer = {name: by(name) for name in ("semantic", "length", "steps")}
    by_type = by("structural")
    return Score("gqa_accuracy", percent(marks), marks, types, by_type, measures, finer, means)


def _choices(question: Labelled, which: str) -> Sequence[str]:
    return COMMON_ATTRIBUTES if "Common" in question.types["template"] else question.details[which]


def _consistency(question: Labelled, right: Mapping[str, bool]) -> float | None:
    """The accuracy on what it entails, if it was answered correctly."""
    marks = [right[other] for other in question.details["entailed"] if other != question.id]
    return statistics.fmean(marks) if marks and right[question.id] else None


def _distribution(answered: Answered) -> float:
    """Chi-squared between predicted and true answers in each group. Lower is better."""
    groups = collections.defaultdict(list)
    for question, given in answered:
        if question.details["group"] is not None:
            groups[question.details["group"]].append((question.answers[0], given))
    total = 0.0
    for pairs in groups.values():
        true, predicted = map(collections.Counter, zip(*pairs, strict=True))
        total += len(pairs) * sum((predicted[name] - n) ** 2 / n for name, n in true.items())
    return total / max(1, sum(map(len, groups.values()))) / 100
