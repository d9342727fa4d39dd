"""From a model's score for its first answer to the mark that this answer can expect."""

from pathlib import Path

import msgspec
import numpy as np
from jaxtyping import Float
from scipy.special import expit, logit

from universal_vqa.checkpoints.specs import ModelSpec
from universal_vqa.data.learned import Digests, packed
from universal_vqa.data.vocabulary import Rows
from universal_vqa.files import write_json

FILE = "calibration.json"
FEWEST_QUESTIONS, FEWEST_PICTURES = 100, 10  # fewer would give a curve that is itself a guess
BINS = 10
NEAREST = 1e-6  # to 0 or 1; float32 tells no scores apart beyond it
NEWTON_STEPS = 50

Shares = Float[np.ndarray, " Q"]  # from 0 to 1


class Calibration(msgspec.Struct):
    """Platt scaling: a logistic curve in the logit of the score."""

    step: int  # of the weights that it is for
    slope: float
    offset: float
    questions: int  # that it was fitted to
    pictures: bytes  # the digests of theirs

    def __call__(self, scores: Shares) -> Shares:
        return expit(self.slope * _logits(scores) + self.offset)

    @staticmethod
    def has_enough(pictures: Digests) -> bool:
        """`pictures` has one for each question."""
        return len(pictures) >= FEWEST_QUESTIONS and len(np.unique(pictures)) >= FEWEST_PICTURES

    @classmethod
    def fit(cls, step: int, scores: Shares, marks: Shares, pictures: Digests) -> Calibration:
        # Platt's targets, which keep the curve short of certainty where no answer was wrong.
        right, wrong = marks.sum(), (1 - marks).sum()
        targets = marks * (right + 1) / (right + 2) + (1 - marks) / (wrong + 2)
        inputs, line = np.stack([_logits(scores), np.ones(len(scores))], 1), np.zeros(2)
        for _ in range(NEWTON_STEPS):
            chances = expit(inputs @ line)
            curvature = (inputs.T * chances * (1 - chances)) @ inputs
            line += np.linalg.lstsq(curvature, inputs.T @ (targets - chances))[0]
        return cls(step, float(line[0]), float(line[1]), len(marks), packed(pictures))

    def save(self, workdir: Path) -> None:
        write_json(workdir / FILE, msgspec.to_builtins(self))


def confidences(
    calibration: Calibration | None, spec: ModelSpec, rows: Rows, scores: Shares
) -> Shares:
    """Of the first answers, which have `scores`. It is 0 for a question in unknown words, of which
    no held-out one can have told, and NaN without a calibration."""
    if not calibration:
        return np.full(len(scores), np.nan)
    return calibration(scores) * spec.understands(rows)


def read_calibration(workdir: Path, step: int) -> Calibration | None:
    """None if it is absent, damaged, or for other weights."""
    try:
        stored = msgspec.json.decode((workdir / FILE).read_bytes(), type=Calibration)
    except OSError, msgspec.DecodeError:
        return None
    return stored if stored.step == step else None


def calibration_error(confidences: Shares, marks: Shares) -> float:
    """The expected calibration error, in points: the gap between mean confidence and mean mark,
    averaged over bins of equal size."""
    edges = np.quantile(confidences, np.arange(1, BINS) / BINS)
    gaps = np.bincount(edges.searchsorted(confidences), confidences - marks)
    return 100 * float(np.abs(gaps).sum() / len(marks))


def _logits(scores: Shares) -> Float[np.ndarray, " Q"]:
    return logit(np.asarray(scores, float).clip(NEAREST, 1 - NEAREST))
