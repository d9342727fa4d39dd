"""`uvqa eval`: restore, predict, score if there are labels, and write it all down."""

import itertools
from pathlib import Path

from ml_collections import ConfigDict

from universal_vqa.data.catalog import Dataset, data_root, open_dataset, prepared_names
from universal_vqa.data.examples import Examples, open_part, open_store
from universal_vqa.data.question import Question
from universal_vqa.data.question_set import read_questions
from universal_vqa.errors import UserError
from universal_vqa.files import write_json
from universal_vqa.scoring import METRICS
from universal_vqa.scoring.display import format_result
from universal_vqa.training import runtime
from universal_vqa.training.answerer import Answerer
from universal_vqa.training.mesh import Mesh
from universal_vqa.training.prediction import Predictor
from universal_vqa.training.run_folder import Result, record_result
from universal_vqa.training.trained import Trained, restore


def evaluate(
    workdir: Path,
    *,
    dataset: str | None = None,
    split: str | None = None,
    data_dir: Path | None = None,
    checkpoint: str = "best",
    batch_size: int = 0,
    skip_missing: bool = False,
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
        data = _find_dataset(name, data_dir, Path(trained.card["data_dir"]))
        splits = (
            [split] if split else evaluation_splits(data, () if dataset else config.eval_splits)
        )
        if not splits:
            raise UserError(
                f"Choose one of {name}'s splits with --split: {', '.join(data.splits)}."
            )
        results += [evaluate_split(workdir, trained, config, data, split) for split in splits]
    return [result for result in results if result]


def evaluation_splits(dataset: Dataset, chosen: tuple[str, ...]) -> list[str]:
    return list(chosen) or [name for name in dataset.protocol.eval_splits if name in dataset.splits]


def evaluate_split(
    workdir: Path, trained: Trained, config: ConfigDict, dataset: Dataset, split: str
) -> Result:
    """The entry for `results.json`, which is empty for a split without answers."""
    answerer = Answerer.from_card(trained.card)
    store = open_store(dataset, answerer.extractor.kind)
    answerer.check_features(store)
    part = open_part(dataset, split, store, answerer.vocabulary.tokenizer, config.skip_missing)
    examples = Examples([part], answerer.vocabulary)
    ids = Predictor(answerer, examples, Mesh(), config.runtime)(trained.weights)
    predictions = [answerer.vocabulary.answers[i] for i in ids.tolist()]
    questions = list(itertools.compress(read_questions(dataset, split), part.chosen.tolist()))

    result: Result = {}
    if split in dataset.labelled:
        result = {
            "dataset": dataset.title,
            "split": split,
            "features": answerer.extractor.kind,
            **METRICS[dataset.protocol.metric](questions, predictions).as_json(),
            "model": answerer.model,
            "step": trained.step,
            "train_splits": trained.card["train_splits"],
            "seed": config.seed,
            "generated": dataset.generated,
            "trained_on_split": dataset.split_marks[split] in trained.card["seen"],
            "skipped": dataset.splits[split] - len(questions),
            "truncated": examples.truncated,
            "guess": _blind_guess(dataset, questions),
        }
        print(format_result(result))
    if runtime.is_first_process():
        path = workdir / "predictions" / f"{dataset.title}-{split}.json"
        pairs = zip(questions, predictions, strict=True)
        write_json(path, [{"question_id": q.id, "answer": answer} for q, answer in pairs])
        print(f"Predictions: {path}")
        if result:
            record_result(workdir, result)
    return result


def _blind_guess(dataset: Dataset, questions: list[Question]) -> Result | None:
    """The score of giving each type of question its commonest answer in training."""
    by = dataset.protocol.guess_by
    if not by or not dataset.guesses or any(by not in question.types for question in questions):
        return None
    guesses = [dataset.guesses.get(question.types[by], "") for question in questions]
    return {"by": by} | METRICS[dataset.protocol.metric](questions, guesses).as_json()


def _find_dataset(name: str, given: Path | None, trained_from: Path) -> Dataset:
    """Unless told where, looks where the run's data was, then in the usual place."""
    remembered = not given and name in prepared_names(trained_from)
    return open_dataset(trained_from if remembered else data_root(given), name)
