"""`uvqa eval`: restore, predict, score if there are labels, and write it all down."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from universal_vqa.data.catalog import Dataset, data_root, open_dataset, prepared_names
from universal_vqa.data.examples import Examples, open_part, open_store
from universal_vqa.data.feature_store import FeatureStore
from universal_vqa.data.question import Question
from universal_vqa.data.question_set import read_questions
from universal_vqa.data.table import load_table
from universal_vqa.errors import UserError
from universal_vqa.scoring import choose_metric
from universal_vqa.scoring.display import format_result
from universal_vqa.scoring.score import Metric
from universal_vqa.scoring.vqa_text import DIGITS
from universal_vqa.text.tokenizer import WORDS
from universal_vqa.training import controls, runtime, witness
from universal_vqa.training.answerer import Answerer
from universal_vqa.training.mesh import Mesh
from universal_vqa.training.overlap import count_overlap
from universal_vqa.training.prediction import Predictor
from universal_vqa.training.run_folder import Result, record_result
from universal_vqa.training.submission import write_predictions, write_submission
from universal_vqa.training.trained import Trained, restore

# TDIUC writes "two" where VQA and CLEVR write "2". A model trained on one is right on the other.
RESPELLINGS = {"": {}, "digits": DIGITS, "words": {digit: word for word, digit in DIGITS.items()}}
TRAINED_ON_SHARE = 0.01  # of a split's questions; a few coincide in any two splits on one image


def evaluate(
    workdir: Path,
    *,
    dataset: str | None = None,
    split: str | None = None,
    data_dir: Path | None = None,
    checkpoint: str = "best",
    batch_size: int = 0,
    skip_missing: bool = False,
    metric: str | None = None,
) -> list[Result]:
    """By default, on the evaluation splits of the data that the run was trained on."""
    if batch_size < 0:
        raise UserError(f"--batch_size must be above zero, not {batch_size}.")
    trained = restore(workdir, checkpoint)
    config = ConfigDict(trained.card["config"])
    config.runtime.eval_batch_size = batch_size or config.runtime.eval_batch_size
    config.skip_missing |= skip_missing
    results = []
    for name in [dataset] if dataset else config.dataset.split("+"):
        data = find_dataset(name, data_dir, Path(trained.card["data_dir"]))
        chosen = [split] if split else () if dataset else config.eval_splits
        only = list(data.splits) if len(data.splits) == 1 else []
        if not (splits := evaluation_splits(data, chosen) or only):
            raise UserError(
                f"Choose one of {name}'s splits with --split: {', '.join(data.splits)}."
            )
        results += [evaluate_split(workdir, trained, config, data, s, metric) for s in splits]
    return [result for result in results if result]


def evaluation_splits(dataset: Dataset, chosen: Sequence[str]) -> list[str]:
    """By default the protocol's, less any that has neither answers nor features."""
    if chosen:
        return list(chosen)
    splits = []
    for split in filter(dataset.splits.__contains__, dataset.protocol.eval_splits):
        if split in dataset.labelled or _has_features(dataset, split):
            splits.append(split)
        else:
            print(f"{dataset.name}/{split} has no features. Extract them, then run `uvqa eval`.")
    return splits


def evaluate_split(
    workdir: Path,
    trained: Trained,
    config: ConfigDict,
    dataset: Dataset,
    split: str,
    metric: str | None = None,
) -> Result:
    """The entry for `results.json`, which is empty for a split without answers."""
    measure = choose_metric(dataset.protocol.metric, metric)
    answerer = Answerer.from_card(trained.card)
    store = open_store(dataset, answerer.extractor.kind)
    answerer.check_features(store)
    witness.check(trained.card["data"], dataset.collection, store)
    part = open_part(dataset, split, store, answerer.vocabulary.tokenizer, config.skip_missing)
    examples = Examples([part], answerer.vocabulary)
    predictor = Predictor(answerer, examples, Mesh(), config.runtime)
    spelling = RESPELLINGS[dataset.protocol.numbers]
    names = [spelling.get(answer, answer) for answer in answerer.vocabulary.answers]
    predictions = [names[i] for i in predictor(trained.weights).tolist()]
    questions = list(itertools.compress(read_questions(dataset, split), part.chosen.tolist()))

    result: Result = {}
    if split in dataset.labelled:
        overlap = count_overlap(part, trained.card["seen"])
        result = {
            "dataset": dataset.title,
            "kind": dataset.kind,
            "split": split,
            "features": answerer.extractor.kind,
            **measure(questions, predictions).as_json(),
            "model": answerer.model,
            "step": trained.step,
            "train_splits": trained.card["train_splits"],
            "seed": config.seed,
            "generated": dataset.generated,
            "trained_on_split": overlap > TRAINED_ON_SHARE * len(questions),
            "overlap": overlap,
            "skipped": dataset.splits[split] - len(questions),
            "truncated": examples.truncated,
            "guess": _blind_guess(dataset, questions, measure),
        }
        if "zero_shot" in trained.card:
            examples.rows = examples.rows._replace(image=controls.shuffled(examples.rows.image))
            blind = [names[i] for i in predictor(trained.weights).tolist()]
            result["zero_shot"] = controls.compare(questions, predictions, blind, measure)
            result["zero_shot"] |= controls.leak(part, trained.card)
        print(format_result(result))
    if runtime.is_first_process():
        answers = {q.id: answer for q, answer in zip(questions, predictions, strict=True)}
        name = f"{dataset.title}-{split}.json"
        write_predictions(workdir / "predictions" / name, dataset, answers)
        print(f"Predictions: {workdir / 'predictions' / name}")
        if split in dataset.protocol.submission_splits:
            print(write_submission(workdir / "submissions" / name, dataset, split, answers))
        if result:
            record_result(workdir, result)
    return result


def _has_features(dataset: Dataset, split: str) -> bool:
    images = load_table(dataset, split, WORDS).images.names
    stores = (FeatureStore(dataset.feature_folder(kind)) for kind in dataset.feature_kinds())
    return any(image in store.rows for store in stores for image in images)


def _blind_guess(dataset: Dataset, questions: list[Question], measure: Metric) -> Result | None:
    """The score of giving each type of question its commonest answer in training."""
    by = dataset.protocol.guess_by
    if not by or not dataset.guesses or any(by not in question.types for question in questions):
        return None
    guesses = [dataset.guesses.get(question.types[by], "") for question in questions]
    return {"by": by} | measure(questions, guesses).as_json()


def find_dataset(name: str, given: Path | None, trained_from: Path) -> Dataset:
    """Unless told where, looks where the run's data was, then in the usual place."""
    remembered = not given and name in prepared_names(trained_from)
    return open_dataset(trained_from if remembered else data_root(given), name)
