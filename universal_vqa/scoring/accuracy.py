"""Exact match, which is CLEVR's metric."""

from collections.abc import Sequence

from universal_vqa.scoring.score import Labelled, Score, percent, percent_by


def accuracy(questions: Sequence[Labelled], predictions: Sequence[str]) -> Score:
    marks = [p in question.answers for question, p in zip(questions, predictions, strict=True)]
    by_family = percent_by((question.types.get("family") for question in questions), marks)
    by_query = percent_by(map(_query_type, questions), marks)
    breakdowns = {"query_type": by_query} if by_query else {}
    return Score("accuracy", percent(marks), len(marks), by_family, {}, breakdowns)


def _query_type(question: Labelled) -> str | None:
    """The seven of "Answer Them All!", Table 4: the families, with integer comparisons apart."""
    if not (function := question.types.get("function")):
        return None
    family = question.types["family"]
    return function.replace("_", " ") if family == "compare integer" else family
