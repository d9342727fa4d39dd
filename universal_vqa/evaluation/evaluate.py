"""`uvqa eval`: restore, predict, score if there are labels, and write it all down."""

import itertools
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
from universal_vqa.data.examples import Examples, open_matching_store, open_part
from universal_vqa.data.feature_store import stored_images
from universal_vqa.data.question import content_of
from universal_vqa.data.question_set import read_questions
from universal_vqa.data.table import load_table
from universal_vqa.errors import UserError
from universal_vqa.evaluation import baselines
from universal_vqa.evaluation.overlap import count_overlap, is_on_coco
from universal_vqa.evaluation.prediction import BatchPredictor
from universal_vqa.evaluation.results import (
    Result,
    Scores,
    make_way,
    predictions_path,
    read_results,
    record_result,
)
from universal_vqa.evaluation.submission import write_predictions, write_submission
from universal_vqa.files import local_path
from universal_vqa.inference.extraction import is_from_pixels
from universal_vqa.layers.state import Weights
from universal_vqa.parallel import distributed
from universal_vqa.parallel.mesh import Mesh
from universal_vqa.scoring import choose_metric
from universal_vqa.scoring.display import format_result
from universal_vqa.scoring.vqa_text import DIGITS
from universal_vqa.text.tokenizer import WORDS

logger = logging.getLogger(__name__)

# TDIUC writes "two" where VQA and CLEVR write "2". A model trained on one is right on the other.
RESPELLINGS = {"": {}, "digits": DIGITS, "words": {digit: word for word, digit in DIGITS.items()}}
TRAINED_ON_SHARE = 0.01  # of a split's questions; a few coincide in any two splits on one image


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
    distributed.initialize()
    if published.published_config(Path(workdir)) and not dataset:
        raise UserError(f"Say what to score {workdir} on with --dataset NAME.")
    restored = published.open_model(Path(workdir), checkpoint)
    out, config = _output_folder(restored.workdir, out), from_json(restored.metadata.config)
    config.runtime.eval_batch_size = batch_size or config.runtime.eval_batch_size
    config.skip_missing |= skip_missing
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
        if extracts:
            request = Request(data, config.features, images, extractor_from, splits=splits)
            extract_missing(request, extractor, config.skip_missing)
        if config.task == published.TASK:
            published.claim(out, restored.metadata.config)
        origin = str(extractor_from or "")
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
    metadata, spec = checkpoint.metadata, checkpoint.spec
    store = open_matching_store(dataset, spec.extractor, config.features)
    metadata.check_imported_features(dataset.collection, store)
    part = open_part(dataset, split, store, spec.vocabulary.tokenizer, config.skip_missing)
    examples = Examples([part], spec.vocabulary)
    mesh, spelling = Mesh(), RESPELLINGS[dataset.protocol.numbers]
    frozen = spec.read_frozen(config.runtime.precision, extractor_from)
    predictor = BatchPredictor(
        spec, checkpoint.model_def, examples, mesh, config.runtime, mesh.replicate(frozen)
    )

    def predict(weights: Weights) -> list[str]:
        return [spelling.get(answer, answer) for answer in map(spec.spell, predictor(weights))]

    predictions = predict(checkpoint.weights)
    questions = list(itertools.compress(read_questions(dataset, split), part.chosen.tolist()))

    result, mark = None, dataset.mark(split, [r.fingerprint for r in read_results(out)])
    if split in dataset.labelled:
        overlap = count_overlap(part, checkpoint)
        result = Result(
            **measure(questions, predictions).as_json(),
            dataset=dataset.title,
            kind=dataset.kind,
            split=split,
            fingerprint=mark,
            generated=dataset.generated,
            features=config.features,
            model=spec.model,
            checkpoint=checkpoint.which,
            step=checkpoint.step,
            train_splits=metadata.train_splits,
            seed=config.seed,
            trained_on_split=(overlap.questions or 0) > TRAINED_ON_SHARE * len(questions),
            overlap=overlap.questions,
            seen_images=overlap.pictures,
            skipped=dataset.splits[split] - len(questions),
            truncated=examples.truncated,
            guess=baselines.blind_guess(dataset, questions, measure),
        )
        if spec.is_pretrained:
            result.seen_in_pretraining = is_on_coco(part)
        if spec.is_pretrained and checkpoint.step:
            result.before = Scores(**measure(questions, predict(checkpoint.unchanged)).as_json())
        if metadata.zero_shot:
            examples.rows = examples.rows._replace(image=baselines.shuffled(examples.rows.image))
            blind = predict(checkpoint.weights)
            result.zero_shot = baselines.zero_shot(
                part, metadata, questions, predictions, blind, measure, overlap.pictures
            )
        logger.info(format_result(msgspec.to_builtins(result)))
    if distributed.is_first_process():
        answers = {q.id: answer for q, answer in zip(questions, predictions, strict=True)}
        path = predictions_path(out, dataset.title, split, checkpoint.which)
        make_way(path, mark)
        write_predictions(path, dataset, answers)
        logger.info(f"Predictions: {path}")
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
