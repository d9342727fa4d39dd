"""How often a run says more than was asked for: "red car" where the true answer is "car"."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from universal_vqa.data.catalog import Dataset
from universal_vqa.data.question_set import read_questions
from universal_vqa.data.sub_phrases import sub_phrases
from universal_vqa.errors import UserError
from universal_vqa.evaluation.results import predictions_path, read_results
from universal_vqa.evaluation.submission import FORMS
from universal_vqa.files import read_json
from universal_vqa.reporting.analysis.statistics import main_answer
from universal_vqa.reporting.predictions import scored_dataset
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
    for (title, split), result in {(r.dataset, r.split): r for r in read_results(run)}.items():
        if (file := predictions_path(run, title, split)).exists():
            dataset = scored_dataset(run, result, data_dir)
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
