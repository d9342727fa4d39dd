"""`uvqa eval`: restore, predict, score if there are labels, and write it all down."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from ml_collections import ConfigDict

from data_prep.features.pixels import extract_missing
from data_prep.features.request import Request
from universal_vqa.checkpoints import published
from universal_vqa.checkpoints.restore import Checkpoint
from universal_vqa.config import from_json
from universal_vqa.data.catalog import Dataset, find_dataset
from universal_vqa.data.feature_store import stored_images
from universal_vqa.data.question import content_of
from universal_vqa.data.table import load_table
from universal_vqa.errors import UserError
from universal_vqa.evaluation.answered_split import AnsweredSplit
from universal_vqa.evaluation.answers import Answered, write_table
from universal_vqa.evaluation.calibrating import calibrated_on
from universal_vqa.evaluation.results import (
    Result,
    make_way,
    predictions_path,
    read_results,
    record_result,
    table_path,
)
from universal_vqa.evaluation.submission import write_predictions, write_submission
from universal_vqa.files import local_path
from universal_vqa.inference.extraction import is_from_pixels
from universal_vqa.parallel import distributed
from universal_vqa.scoring import choose_metric
from universal_vqa.scoring.display import format_result
from universal_vqa.text.tokenizer import WORDS

logger = logging.getLogger(__name__)


def evaluate(
    workdir: str | os.PathLike,
    *,
    dataset: str | None = None,
    split: str | None = None,
    data_dir: Path | None = None,
    checkpoint: str = "best",
    batch_size: int = 0,
    skip_missing: bool = False,
    metric: str | None = None,
    calibrate_on: str | None = None,
    out: Path | None = None,
    images: Path | None = None,
    extractor_from: Path | None = None,
) -> list[Result]:
    """Does what `uvqa eval` does, and returns the results of the splits that have answers.

    The arguments are that command's flags. By default it takes the evaluation splits of the data
    that the run in `workdir` was trained on. Features that they lack are extracted. `workdir` can
    also name a pretrained model.
    """
    if batch_size < 0:
        raise UserError(f"--batch_size must be above zero, not {batch_size}.")
    if calibrate_on and checkpoint != "best":
        raise UserError("Only the best checkpoint is calibrated. Leave out --checkpoint.")
    distributed.initialize()
    if published.published_config(Path(workdir)) and not dataset:
        raise UserError(f"Say what to score {workdir} on with --dataset NAME.")
    restored = published.open_model(Path(workdir), checkpoint)
    out, config = _output_folder(restored.workdir, out), from_json(restored.metadata.config)
    config.runtime.eval_batch_size = batch_size or config.runtime.eval_batch_size
    config.skip_missing |= skip_missing
    if calibrate_on and not dataset and "+" in config.dataset:
        raise UserError("Say whose split to calibrate on, with --dataset NAME.")
    results, extractor = [], restored.spec.extractor
    extracts = is_from_pixels(extractor.kind)
    for name in [dataset] if dataset else config.dataset.split("+"):
        data = find_dataset(name, data_dir, Path(restored.metadata.data_dir))
        chosen = [split] if split else () if dataset else config.eval_splits
        only = list(data.splits) if len(data.splits) == 1 else []
        if not (
            splits := evaluation_splits(data, chosen, extracts and bool(dataset or split)) or only
        ):
            raise UserError(
                f"Choose one of {name}'s splits with --split: {', '.join(data.splits)}."
            )
        lessons = data.named_splits([calibrate_on] if calibrate_on else ())
        if extracts:
            request = Request(
                data, config.features, images, extractor_from, splits=splits + lessons
            )
            extract_missing(request, extractor, config.skip_missing)
        if config.task == published.TASK:
            published.claim(out, restored.metadata.config)
        origin = str(extractor_from or "")
        for lesson in lessons:
            answered = AnsweredSplit(restored, config, data, lesson, origin)
            restored = calibrated_on(answered, [(data, each) for each in splits], out)
        results += [evaluate_split(out, restored, config, data, s, metric, origin) for s in splits]
    return [result for result in results if result]


def evaluation_splits(dataset: Dataset, chosen: Sequence[str], extracts: bool = False) -> list[str]:
    """By default the protocol's. Such a split waits if it has neither answers nor features."""
    usual = [split for split in dataset.protocol.eval_splits if split in dataset.splits]
    splits = []
    for split in dataset.named_splits(chosen) if chosen else usual:
        if (
            extracts
            or split in dataset.labelled
            or split not in usual
            or _has_features(dataset, split)
        ):
            splits.append(split)
        else:
            logger.info(
                f"{dataset.name}/{split} has no features. Extract them, then run `uvqa eval`."
            )
    return splits


def evaluate_split(
    out: Path,
    checkpoint: Checkpoint,
    config: ConfigDict,
    dataset: Dataset,
    split: str,
    metric: str | None = None,
    extractor_from: str = "",
) -> Result | None:
    """The entry for `results.json`, if the split has answers."""
    measure = choose_metric(dataset.protocol.metric, metric)
    answered = AnsweredSplit(checkpoint, config, dataset, split, extractor_from)
    result, mark = None, dataset.mark(split, [r.fingerprint for r in read_results(out)])
    path = predictions_path(out, dataset.title, split, checkpoint.which)
    table = table_path(path, "" if metric in (None, dataset.protocol.metric) else str(metric))
    if split in dataset.labelled:
        result = answered.grade(measure)
        result.fingerprint, result.table = mark, table.name
        logger.info(format_result(msgspec.to_builtins(result)))
    if distributed.is_first_process():
        answers = {q.id: a for q, a in zip(answered.questions, answered.answers, strict=True)}
        make_way(path, mark)
        write_predictions(path, dataset, answers)
        write_table(table, Answered._fields, answered.rows())
        logger.info(f"Predictions: {path}\nEach question: {table}")
        if split in dataset.protocol.submission_splits:
            logger.info(write_submission(out / "submissions" / path.name, dataset, split, answers))
        if result:
            record_result(out, result)
    return result


def _output_folder(workdir: Path, given: Path | None) -> Path:
    if given or os.access(workdir, os.W_OK) or not workdir.exists():
        return local_path(given or workdir, "--out")
    out = Path(f"{workdir.resolve().name}-eval")
    logger.info(f"{workdir} is read-only, so its results go to {out}. --out names another folder.")
    return out


def _has_features(dataset: Dataset, split: str) -> bool:
    images = set(map(content_of, load_table(dataset, split, WORDS).images.names))
    stored = (stored_images(dataset.feature_folder(name)) for name in dataset.store_names())
    return any(content_of(image) in images for each in stored for image in each)
