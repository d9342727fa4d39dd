"""VQA accuracy: agreement with ten people. The official scorer's rule changed in March 2021."""

import functools
from collections.abc import Callable, Sequence

from universal_vqa.scoring.score import Labelled, Score, percent, percent_by
from universal_vqa.scoring.vqa_text import drop_punctuation, normalise, trim


@functools.cache
def consensus(matches: int, people: int) -> float:
    """Three matches earn full marks, averaged over leaving out each person in turn."""
    without_a_match, without_another = min(3, matches - 1), min(3, matches)
    return (matches * without_a_match + (people - matches) * without_another) / (3 * people)


def matches_2021(answers: Sequence[str], prediction: str) -> int:
    """Against unanimous answers nothing is normalised, so `Yes` does not match `yes`."""
    if len(set(map(trim, set(answers)))) == 1:
        return len(answers) * (trim(prediction) == trim(answers[0]))
    return list(map(normalise, answers)).count(normalise(prediction))


def matches_2016(answers: Sequence[str], prediction: str) -> int:
    """The prediction is always normalised. People's answers lose at most their punctuation."""
    if len(set(answers)) > 1:
        answers = list(map(drop_punctuation, answers))
    return answers.count(normalise(prediction))


def _score(
    metric: str,
    matches: Callable[[Sequence[str], str], int],
    questions: Sequence[Labelled],
    predictions: Sequence[str],
) -> Score:
    pairs = zip(questions, predictions, strict=True)
    marks = [consensus(matches(q.answers, p), len(q.answers)) for q, p in pairs]
    by_answer = percent_by((q.types.get("answer_type") for q in questions), marks)
    by_question = percent_by((q.types.get("question_type") for q in questions), marks)
    return Score(metric, percent(marks), len(marks), by_answer, {}, {"question_type": by_question})


vqa_accuracy = functools.partial(_score, "vqa_accuracy", matches_2021)
vqa_accuracy_2016 = functools.partial(_score, "vqa_accuracy_2016", matches_2016)
