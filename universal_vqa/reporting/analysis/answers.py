"""How often a run says more than was asked for: "red car" where the true answer is "car"."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from universal_vqa.checkpoints.files import latest_metadata
from universal_vqa.data.catalog import Dataset, data_root, open_dataset, prepared_names
from universal_vqa.data.question_set import read_questions
from universal_vqa.data.sub_phrases import sub_phrases
from universal_vqa.errors import UserError
from universal_vqa.evaluation.results import predictions_path, read_results
from universal_vqa.evaluation.submission import FORMS
from universal_vqa.files import read_json
from universal_vqa.reporting.analysis.statistics import main_answer
from universal_vqa.scoring.vqa_text import normalise

EXAMPLES = 100  # as many as the paper's authors read


@functools.lru_cache(maxsize=1 << 16)
def is_sub_phrase(answer: str, prediction: str) -> bool:
    """The answer's words are among the prediction's, in order, or the loss counts it as a part.
    Both are spelled by `normalise`."""
    words = iter(prediction.split())
    in_order = all(word in words for word in answer.split())
    return bool(answer) and (in_order or answer in sub_phrases(prediction))


def sub_phrase_rates(run: Path, data_dir: Path | None) -> dict[str, dict[str, Any]]:
    """A column for each split on which the run was scored."""
    columns = {}
    for title, split in dict.fromkeys((r.dataset, r.split) for r in read_results(run)):
        if (file := predictions_path(run, title, split)).exists():
            dataset = _find(title, run, data_dir)
            id_field, answer_field, _ = FORMS[dataset.protocol.results_form]
            predictions = {str(entry[id_field]): entry[answer_field] for entry in read_json(file)}
            columns[f"{run}: {title}/{split}"] = _rates(dataset, split, predictions)
    if not columns:
        raise UserError(f"{run} has no scored predictions. Run `uvqa eval {run}` first.")
    return columns


def _rates(dataset: Dataset, split: str, predictions: Mapping[str, str]) -> dict[str, Any]:
    count, exact, longer = 0, 0, []
    for question in read_questions(dataset, split):
        if question.id in predictions:
            answer, prediction = main_answer(question), normalise(predictions[question.id])
            count, exact = count + 1, exact + (answer == prediction)
            if answer != prediction and is_sub_phrase(answer, prediction):
                longer.append({"question": question.text, "answer": answer, "said": prediction})
    if count != len(predictions) or not count:
        raise UserError(f"{dataset.name}/{split} has changed since it was scored. Run `uvqa eval`.")
    return {
        "questions": count,
        "the answer is the prediction (%)": 100 * exact / count,
        "the answer is a part of it (%)": 100 * len(longer) / count,
        "either (%)": 100 * (exact + len(longer)) / count,
        "examples": longer[:: -(-len(longer) // EXAMPLES) or 1],
    }


def _find(title: str, run: Path, data_dir: Path | None) -> Dataset:
    """Results name a dataset by its title, which for generated data can differ from its name."""
    for root in _roots(run, data_dir):
        for name in sorted(prepared_names(root), key=lambda name: name != title):
            if (dataset := open_dataset(root, name)).title == title:
                return dataset
    raise UserError(f"{run} was scored on {title}, which is not prepared here. Give --data_dir.")


def _roots(run: Path, data_dir: Path | None) -> Iterator[Path]:
    if not data_dir and (metadata := latest_metadata(run)):
        yield Path(metadata.data_dir)
    yield data_root(data_dir)
