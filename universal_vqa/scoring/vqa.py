"""VQA accuracy: agreement with ten people. The official scorer's rule changed in March 2021."""

import decimal
import functools
import operator
from collections.abc import Callable, Iterable, Sequence

from universal_vqa.errors import UserError
from universal_vqa.scoring.score import Labelled, Score, percent_by
from universal_vqa.scoring.vqa_text import drop_punctuation, normalise, trim

Matches = tuple[bool, ...]  # whether the prediction is each person's answer


@functools.cache
def consensus(matches: Matches) -> float:
    """Three matches earn full marks, averaged over leaving out each person in turn."""
    return _add(min(1, (sum(matches) - own) / 3) for own in matches) / len(matches)


@functools.cache
def mark_for_votes(votes: int, people: int) -> float:
    return round(consensus((True,) * votes + (False,) * (people - votes)), 6)


def matches_2021(answers: Sequence[str], prediction: str) -> Matches:
    """Against unanimous answers nothing is normalised, so `Yes` does not match `yes`."""
    if len(set(map(trim, set(answers)))) == 1:
        return (trim(prediction) == trim(answers[0]),) * len(answers)
    return tuple(map(normalise(prediction).__eq__, map(normalise, answers)))


def matches_2016(answers: Sequence[str], prediction: str) -> Matches:
    """The prediction is always normalised. People's answers lose at most their punctuation."""
    if len(set(answers)) > 1:
        answers = list(map(drop_punctuation, answers))
    return tuple(map(normalise(prediction).__eq__, answers))


def _add(values: Iterable[float]) -> float:
    """Plainly and in order, as the reference does: its rounding errors decide ties like 51.875."""
    return functools.reduce(operator.add, values, 0.0)


def _percent(marks: Sequence[float]) -> float:
    """To two decimals, rounded as by Python 2."""
    exact = decimal.Decimal(100 * _add(marks) / len(marks))
    return float(exact.quantize(decimal.Decimal("0.01"), decimal.ROUND_HALF_UP))


def _score(
    metric: str,
    matches: Callable[[Sequence[str], str], Matches],
    questions: Sequence[Labelled],
    predictions: Sequence[str],
) -> Score:
    if lone := next((question for question in questions if len(question.answers) == 1), None):
        raise UserError(
            f"{metric} compares people's answers, and question {lone.id} has only one. Leave out "
            "--metric."
        )
    pairs = zip(questions, predictions, strict=True)
    marks = [consensus(matches(question.answers, given)) for question, given in pairs]
    # Added up by id, so that the order of a file cannot tip a tie.
    order = sorted(range(len(marks)), key=lambda row: questions[row].id.zfill(20))
    ordered = [marks[row] for row in order]

    def by(name: str) -> dict[str, float]:
        return percent_by((questions[row].types.get(name) for row in order), ordered, _percent)

    types = [question.types.get("answer_type") for question in questions]
    breakdowns = {"question_type": by("question_type")}
    return Score(metric, _percent(ordered), marks, types, by("answer_type"), {}, breakdowns)


vqa_accuracy = functools.partial(_score, "vqa_accuracy", matches_2021)
vqa_accuracy_2016 = functools.partial(_score, "vqa_accuracy_2016", matches_2016)
