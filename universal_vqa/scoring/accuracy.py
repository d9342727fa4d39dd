"""Exact match, which is CLEVR's metric."""

from collections.abc import Sequence

from universal_vqa.scoring.score import Labelled, Score, percent, percent_by


def accuracy(questions: Sequence[Labelled], predictions: Sequence[str]) -> Score:
    marks = [p in question.answers for question, p in zip(questions, predictions, strict=True)]
    families = [question.types.get("family") for question in questions]
    queries = list(map(_query_type, questions))
    groups = {"query_type": queries} if any(queries) else {}
    breakdowns = {name: percent_by(each, marks) for name, each in groups.items()}
    by_family = percent_by(families, marks)
    return Score("accuracy", percent(marks), marks, families, by_family, {}, breakdowns, {}, groups)


def _query_type(question: Labelled) -> str | None:
    """The seven of "Answer Them All!", Table 4: the families, with integer comparisons apart."""
    if not (function := question.types.get("function")):
        return None
    family = question.types["family"]
    return function.replace("_", " ") if family == "compare integer" else family
