"""Calibrating a model's confidence, on pictures that are neither trained on nor scored."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from universal_vqa.checkpoints.calibration import FEWEST_PICTURES, FEWEST_QUESTIONS, Calibration
from universal_vqa.checkpoints.restore import Checkpoint
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.examples import Part
from universal_vqa.data.learned import Digests, split_digests
from universal_vqa.errors import UserError
from universal_vqa.evaluation.answered_split import AnsweredSplit
from universal_vqa.evaluation.overlap import count_overlap, is_on_coco
from universal_vqa.evaluation.prediction import BatchPredictor
from universal_vqa.parallel import distributed
from universal_vqa.scoring import choose_metric

logger = logging.getLogger(__name__)

NEEDED = (
    f"{FEWEST_QUESTIONS} people's questions, with answers, about {FEWEST_PICTURES} pictures that "
    "are neither trained on nor scored"
)

Splits = Sequence[tuple[Dataset, str]]


def calibrated(
    best: Checkpoint, predictor: BatchPredictor | None, held_out: Sequence[Part], scored: Splits
) -> Checkpoint:
    """A finished run, calibrated if it held enough out. `predictor` answers `held_out`."""
    if best.calibration:
        return best
    if predictor and best.metadata.holds_out_new_pictures:
        usable = np.concatenate([_usable(part, best, scored) for part in held_out])
        pictures = np.concatenate(list(map(_pictures, held_out)))
        if Calibration.has_enough(pictures[usable]):
            predicted = predictor(best.weights)
            lessons = predicted.scores, predictor.marks(predicted), pictures
            fitted = Calibration.fit(best.step, *(each[usable] for each in lessons))
            return _keeping(best, fitted, best.workdir)
    logger.info(
        f"Its answers have scores but no confidence, which takes {NEEDED}. Hold them out with "
        "--config.holdout, or give them to `uvqa eval --calibrate_on`."
    )
    return best


def calibrated_on(answered: AnsweredSplit, scored: Splits, out: Path) -> Checkpoint:
    """Any model, calibrated on a split of the user's choice."""
    run, part = answered.run, answered.part
    where = f"{part.dataset.name}/{part.split}"
    if part.split not in part.dataset.labelled:
        raise UserError(f"{where} has no answers. Calibrating takes {NEEDED}.")
    if count_overlap(part, run).pictures != 0:
        raise UserError(f"The model may have learned from {where}. Calibrating takes {NEEDED}.")
    measure = choose_metric(part.dataset.protocol.metric)
    marks = np.array(measure(answered.questions, answered.answers).marks, float)
    usable, pictures = _usable(part, run, scored) & ~np.isnan(marks), _pictures(part)
    if not Calibration.has_enough(pictures[usable]):
        raise UserError(f"Calibrating takes {NEEDED}, and {where} has {usable.sum():,} such.")
    lessons = answered.scores, marks, pictures
    return _keeping(run, Calibration.fit(run.step, *(each[usable] for each in lessons)), out)


def _keeping(run: Checkpoint, calibration: Calibration, folder: Path) -> Checkpoint:
    logger.info(f"Confidence is calibrated on {calibration.questions:,} questions, in {folder}.")
    if distributed.is_first_process():
        calibration.save(folder)
    return run._replace(calibration=calibration)


def _usable(part: Part, run: Checkpoint, scored: Splits) -> Bool[np.ndarray, " Q"]:
    """Of its chosen questions. Synthetic ones say little of how a model does on people's."""
    is_fair = part.dataset.kind != "captions" and not (run.spec.is_pretrained and is_on_coco(part))
    own = _pictures(part)
    taken = np.concatenate([own[:0], *(split_digests(*split) for split in scored)])
    return is_fair & ~np.isin(own, taken)


def _pictures(part: Part) -> Digests:
    return split_digests(part.dataset, part.split)[part.chosen]
