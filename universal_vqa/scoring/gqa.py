"""GQA's metrics. Only balanced questions are scored; the others serve consistency."""

import collections
import statistics
from collections.abc import Mapping, Sequence

from universal_vqa.scoring.score import Labelled, Score, percent, percent_by

COMMON_ATTRIBUTES = ("color", "material", "shape")

Answered = Sequence[tuple[Labelled, str]]


def gqa_accuracy(questions: Sequence[Labelled], predictions: Sequence[str]) -> Score:
    """A measure is left out when the questions lack what it needs."""
    everything = list(zip(questions, predictions, strict=True))
    right = {question.id: question.answers[0] == given for question, given in everything}
    answered = [pair for pair in everything if pair[0].details["balanced"]]
    balanced = [question for question, _ in answered]
    marks = [right[question.id] for question in balanced]

    def by(name: str) -> dict[str, float]:
        return percent_by((question.types[name] for question in balanced), marks)

    forms = ("open" if q.types["structural"] == "query" else "binary" for q in balanced)
    measures = {"binary": 0.0, "open": 0.0} | percent_by(forms, marks)
    if all("valid" in question.details for question in balanced):
        measures["validity"] = _among(answered, "valid")
        measures["plausibility"] = _among(answered, "plausible")
    if all(other in right for question in balanced for other in question.details["entailed"]):
        measures["consistency"] = _consistency(balanced, right)
    measures["distribution"] = _distribution(answered)
    breakdowns = {name: by(name) for name in ("semantic", "length", "steps")}
    return Score("gqa_accuracy", percent(marks), len(marks), by("structural"), measures, breakdowns)


def _among(answered: Answered, choices: str) -> float:
    return percent(
        [
            given in (COMMON_ATTRIBUTES if "Common" in q.types["template"] else q.details[choices])
            for q, given in answered
        ]
    )


def _consistency(questions: Sequence[Labelled], right: Mapping[str, bool]) -> float:
    """The accuracy on what correctly answered questions entail."""
    entailed = (
        [right[other] for other in question.details["entailed"] if other != question.id]
        for question in questions
        if right[question.id]
    )
    return percent([statistics.fmean(marks) for marks in entailed if marks])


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
