"""Exact match, which is CLEVR's metric."""

from collections.abc import Sequence

from universal_vqa.scoring.score import Labelled, Score, percent, percent_by


def accuracy(questions: Sequence[Labelled], predictions: Sequence[str]) -> Score:
    marks = [p in question.answers for question, p in zip(questions, predictions, strict=True)]
    by_family = percent_by((question.types.get("family") for question in questions), marks)
    return Score("accuracy", percent(marks), len(marks), by_family)
