"""`uvqa score`: anyone's predictions against a release's own files. Nothing need be prepared."""

import gc
import logging
from pathlib import Path
from typing import Any

import msgspec

from data_prep.datasets.release import Release
from data_prep.predictions import read_predictions
from universal_vqa.data.catalog import title_of
from universal_vqa.data.question import content_of
from universal_vqa.errors import UserError
from universal_vqa.scoring import choose_metric
from universal_vqa.scoring.blind import strongest_guess
from universal_vqa.scoring.summary import Scorer

logger = logging.getLogger(__name__)


def score(
    release: Release, kind: str, split: str, predictions: Path, metric: str | None = None
) -> dict[str, Any]:
    """An entry like those of `results.json`, without the fields that describe a run."""
    measure = choose_metric(release.protocol.metric, metric)
    release.check_splits([split])
    gc.disable()  # looking for cycles among a million records would double the time
    try:
        questions = list(release.questions(split))
        if not questions or not all(question.answers for question in questions):
            raise UserError(
                f"{release.path} has no answers for {split}. Add its annotations to --source, or "
                "choose another --split."
            )
        answers = read_predictions(predictions, [question.id for question in questions])
        answers = list(map(release.spell, answers))
        scorer = Scorer(measure, questions, (content_of(question.image) for question in questions))
        marked = scorer(answers)
        scores = marked.scores()
        guess = strongest_guess(scorer, marked.marks, release.protocol.numbers, {})
        plain = {answer: answer.lower().strip().removesuffix(".") for answer in set(answers)}
        if any(answer != other for answer, other in plain.items()):
            possible = measure(questions, [plain[answer] for answer in answers]).score
            if possible > scores.score:
                logger.warning(
                    "The official metric minds case and punctuation. In lower case and without "
                    f"a full stop, these predictions would score {possible:.2f}."
                )
    finally:
        gc.enable()
    about = {"dataset": title_of(kind, release.generated), "split": split}
    more = {"generated": release.generated, "guess": msgspec.to_builtins(guess)}
    return about | msgspec.to_builtins(scores) | more
