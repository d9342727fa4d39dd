"""Each evaluation's table: a row for each question, with its prediction and what that earned."""

import collections
import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from universal_vqa.data.question import Question, name_of
from universal_vqa.errors import UserError
from universal_vqa.evaluation.results import Result, find_table
from universal_vqa.files import inert, replacing, restored


class Answered(NamedTuple):
    question_id: str
    picture: str
    question: str
    truth: str  # commonest first, as in "red (7) | pink (3)"
    prediction: str
    confidence: float  # NaN if the model is not calibrated
    model_score: float
    type: str
    mark: float  # from 0 to 1; NaN if the question is not scored
    picture_key: str  # by which the dataset and its features know the picture


def tabulate(
    questions: Sequence[Question],
    predictions: Sequence[str],
    confidences: Float[np.ndarray, " Q"],
    scores: Float[np.ndarray, " Q"],
    types: Sequence[str | None] = (),
    marks: Sequence[float | None] = (),
) -> Iterator[Answered]:
    """Questions without answers have neither types nor marks."""
    blank = [None] * len(questions)
    weights = (each.round(4).tolist() for each in (confidences, scores))
    rows = zip(questions, predictions, *weights, types or blank, marks or blank, strict=True)
    for question, prediction, confidence, score, kind, mark in rows:
        yield Answered(
            question.id,
            name_of(question.image),
            question.text,
            _truth(question.answers),
            prediction,
            confidence,
            score,
            kind or "",
            math.nan if mark is None else round(float(mark), 6),
            question.image,
        )


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """As CSV, in which no text can pass for a formula."""

    def cell(value: str | float) -> str | float:
        return inert(value) if isinstance(value, str) else "" if math.isnan(value) else value

    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(cell, row) for row in rows)


def read_answers(workdir: Path, result: Result) -> list[Answered]:
    """The table behind one of a run's results."""
    again = f"Run: uvqa eval {workdir} --split {result.split}"
    if not (path := find_table(workdir, result)):
        raise UserError(
            f"{workdir} has no table of its answers on {result.dataset}/{result.split}. {again}"
        )
    try:
        with path.open(encoding="utf-8", newline="") as file:
            _, *lines = csv.reader(file)
        rows = [_parsed(*map(restored, line)) for line in lines]
    except (ValueError, TypeError, csv.Error) as error:
        raise UserError(f"{path} has changed since it was written. {again}") from error
    if sum(not math.isnan(row.mark) for row in rows) != result.count:
        raise UserError(f"{path} no longer has the {result.count:,} scored questions. {again}")
    return rows


def _parsed(*cells: str) -> Answered:
    row = Answered._make(cells)
    numbers = (float(cell or "nan") for cell in (row.confidence, row.model_score, row.mark))
    return row._replace(confidence=next(numbers), model_score=next(numbers), mark=next(numbers))


def _truth(answers: Sequence[str]) -> str:
    if len(answers) == 1:
        return answers[0]
    votes = collections.Counter(answers).most_common()
    return " | ".join(f"{answer} ({count})" if count > 1 else answer for answer, count in votes)
