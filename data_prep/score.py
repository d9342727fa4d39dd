"""`uvqa score`: anyone's predictions against a release's own files. Nothing need be prepared."""

import gc
from pathlib import Path
from typing import Any

from data_prep.datasets.release import Release
from data_prep.predictions import read_predictions
from universal_vqa.data.catalog import title_of
from universal_vqa.errors import UserError
from universal_vqa.scoring import choose_metric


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
        scores = measure(questions, list(map(release.spell, answers))).as_json()
    finally:
        gc.enable()
    title = title_of(kind, release.generated)
    return {"dataset": title, "split": split, **scores, "generated": release.generated}
