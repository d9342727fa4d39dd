"""`results.json`: one typed entry for each evaluation of a run."""

import logging
from pathlib import Path

import filelock
import msgspec

from universal_vqa import __version__
from universal_vqa.errors import UserError
from universal_vqa.files import read_json, write_json
from universal_vqa.scoring import METRICS
from universal_vqa.scoring.summary import Baseline, Guess, Scores

logger = logging.getLogger(__name__)

LOCK, CONTENTS = ".results.lock", ".predictions.json"


class CalibrationError(msgspec.Struct):
    """Expected calibration errors on the scored questions, in points."""

    error: float
    uncalibrated_error: float


class ZeroShotBaselines(msgspec.Struct):
    exact_match: float
    shuffled_images: float
    always_yes: float
    interval: float | None  # half-widths at 95%
    gain_interval: float | None
    captioned_images: int | None  # scored images that had captions in training, if that is known
    captions_kept: bool
    left_out: int = 0


class Result(Scores, kw_only=True):
    """One evaluation of one checkpoint. docs/scores.md explains each field."""

    dataset: str
    kind: str = ""
    split: str
    fingerprint: str = ""  # of the split's content
    generated: bool = False
    features: str
    model: str = ""
    checkpoint: str = "best"
    step: int
    train_splits: list[str]
    seed: int = 0
    version: str = __version__
    trained_on_split: bool = False
    overlap: int | None = None  # questions that the run learned from; None if that is unknown
    seen_images: int | None = None
    skipped: int = 0
    truncated: int = 0
    guess: Guess | None = None
    shuffled: Baseline | None = None  # with other pictures, perhaps on a sample of the questions
    zero_shot: ZeroShotBaselines | None = None
    seen_in_pretraining: bool = False  # the pictures are from what a pretrained model learned
    before: Baseline | None = None  # of the pretrained model, for a run that adapted it
    calibration: CalibrationError | None = None  # None where scores are not calibrated
    table: str = ""  # the name in `predictions/` that its table of answers was given

    def repeats(self, earlier: Result) -> bool:
        """Whether both are of the same questions, metric and weights."""
        keys = ("dataset", "split", "metric", "count", "checkpoint", "step")
        same = all(getattr(self, key) == getattr(earlier, key) for key in keys)
        if not earlier.fingerprint:
            return same and (not self.fingerprint or self.score == earlier.score)
        return same and self.fingerprint == earlier.fingerprint


def read_results(workdir: Path) -> list[Result]:
    if not (path := workdir / "results.json").exists():
        return []
    try:
        entries = msgspec.convert(read_json(path), list[dict])
        return [msgspec.convert(_upgraded(entry, workdir), Result) for entry in entries]
    except msgspec.ValidationError as error:
        raise UserError(
            f"{path} is not a list of results: {error}. Delete it, and score the run again with "
            "`uvqa eval`."
        ) from error


def record_result(workdir: Path, result: Result) -> None:
    """Adds to `results.json`, in the place of any earlier entry for the same evaluation."""
    with filelock.FileLock(workdir / LOCK):
        others = [earlier for earlier in read_results(workdir) if not result.repeats(earlier)]
        write_json(workdir / "results.json", msgspec.to_builtins([*others, result]))


def predictions_path(workdir: Path, dataset: str, split: str, checkpoint: str = "best") -> Path:
    suffix = "" if checkpoint == "best" else f"-{checkpoint}"
    return workdir / "predictions" / f"{dataset}-{split}{suffix}.json"


def predicted_contents(workdir: Path) -> dict[str, str]:
    """By the name of a file of predictions, the fingerprint of the questions that it answers."""
    scored = {
        predictions_path(workdir, r.dataset, r.split, r.checkpoint).name: r.fingerprint
        for r in read_results(workdir)
    }
    return scored | (read_json(workdir / CONTENTS) if (workdir / CONTENTS).exists() else {})


def find_predictions(workdir: Path, result: Result) -> Path:
    path = predictions_path(workdir, result.dataset, result.split, result.checkpoint)
    is_latest = predicted_contents(workdir)[path.name] == result.fingerprint
    return path if is_latest else path.with_stem(f"{path.stem}-{result.fingerprint}")


def find_table(workdir: Path, result: Result) -> Path | None:
    """None if it has none, or if a later evaluation of other weights has replaced it."""
    place = result.table, result.fingerprint
    rivals = [r for r in read_results(workdir) if (r.table, r.fingerprint) == place]
    if not result.table or not rivals or not rivals[-1].repeats(result):
        return None
    usual = predictions_path(workdir, result.dataset, result.split, result.checkpoint)
    found = find_predictions(workdir, result)
    path = found.with_name(found.stem + result.table.removeprefix(usual.stem))
    return path if path.exists() else None


def table_path(predictions: Path, metric: str = "") -> Path:
    """`metric` is given if it is not the dataset's own."""
    return predictions.with_suffix(f".{metric}.csv" if metric else ".csv")


def make_way(path: Path, fingerprint: str) -> None:
    """Renames the predictions at `path`, with their tables and their submission, if they answer
    other questions."""
    workdir = path.parent.parent
    workdir.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(workdir / LOCK):
        contents = predicted_contents(workdir)
        if (earlier := contents.get(path.name) or "earlier") != fingerprint:
            tables = (table_path(path, metric) for metric in ("", *METRICS))
            for file in filter(Path.exists, (path, *tables, workdir / "submissions" / path.name)):
                name = f"{path.stem}-{earlier}{file.name.removeprefix(path.stem)}"
                kept = file.replace(file.with_name(name))
                logger.info(f"The answers to an earlier version of this split are now in {kept}.")
        write_json(workdir / CONTENTS, contents | {path.name: fingerprint})


def _upgraded(entry: dict, workdir: Path) -> dict:
    """Version 0.1.0 named neither itself nor the checkpoint, and could miss an overlap."""
    if "version" in entry:
        return entry
    is_in = {
        w: (workdir / f"checkpoints/{w}/{entry.get('step')}").exists() for w in ("best", "last")
    }
    checkpoint = "last" if is_in["last"] and not is_in["best"] else "best"
    captioned = (entry.get("zero_shot") or {}).get("captioned_images")
    counts = {"overlap": entry.get("overlap") or None, "seen_images": captioned}
    return {"version": "0.1.0", "checkpoint": checkpoint} | entry | counts
