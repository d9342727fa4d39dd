"""The metric of the user's own data: what an answer says counts, and not how it is written."""

import collections
import functools
import re
import unicodedata
from collections.abc import Mapping, Sequence

from universal_vqa.scoring.score import Labelled, Score, percent, percent_by
from universal_vqa.scoring.vqa import mark_for_votes
from universal_vqa.scoring.vqa_text import DIGITS

TEENS = "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty"
NUMBERS = DIGITS | {word: str(number) for number, word in enumerate(TEENS.split(), 11)}
TRUTH = {"true": "yes", "false": "no"}
ANSWER_TYPES = {"yes/no", "number", "other"}  # as in VQA
ENDINGS = " .,;:!?\N{IDEOGRAPHIC FULL STOP}"


@functools.lru_cache(maxsize=1 << 18)
def normalised(answer: str) -> str:
    """VQA's own rules would go too far here: they make "A" empty, "-5" 5, and "B+" like "B-"."""
    text = unicodedata.normalize("NFKC", answer).casefold().strip()
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").rstrip(ENDINGS) or text
    text = re.sub(r"(?<=[^\W\d])-(?=[^\W\d])", " ", text)
    text = re.sub(r"^(an?|the)\s+(?=\w\w|\d)|(?<=\d)\.0$", "", text)
    return TRUTH.get(text) or " ".join(NUMBERS.get(word, word) for word in text.split())


@functools.lru_cache(maxsize=1 << 18)
def answer_type(answer: str) -> str:
    if (text := normalised(answer)) in ("yes", "no"):
        return "yes/no"
    return "number" if re.fullmatch(r"-?\d[\d.,]*", text) else "other"


def are_votes(answers: Sequence[str]) -> bool:
    """Whether many people each gave an answer, as opposed to a list of right ones."""
    return len(answers) >= 10 or (len(answers) > 5 and len(set(answers)) < len(answers))


def marks_of(question: Labelled) -> Mapping[str, float]:
    """What each normalised answer earns."""
    if scores := question.details.get("scores"):
        return {normalised(answer): scores[answer] for answer in sorted(scores, key=scores.get)}
    votes = collections.Counter(map(normalised, question.answers))
    if not are_votes(question.answers):
        return dict.fromkeys(votes, 1.0)
    return {answer: mark_for_votes(count, votes.total()) for answer, count in votes.items()}


def normalised_accuracy(questions: Sequence[Labelled], predictions: Sequence[str]) -> Score:
    pairs = zip(questions, predictions, strict=True)
    marks = [marks_of(question).get(normalised(given), 0.0) for question, given in pairs]
    families = [question.types.get("family") for question in questions]
    return Score(
        "normalised_accuracy", percent(marks), marks, families, percent_by(families, marks)
    )
