"""Predictions on disk, in the forms that the official scorers and servers read."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from universal_vqa.data.catalog import Dataset
from universal_vqa.data.question_set import read_questions
from universal_vqa.files import replacing

# The names of the two fields, and the type of an id.
FORMS = {
    "": ("question_id", "answer", str),
    "vqa": ("question_id", "answer", int),
    "gqa": ("questionId", "prediction", str),
}


def write_predictions(path: Path, dataset: Dataset, answers: Mapping[str, str]) -> None:
    """`answers` are by question id."""
    id_field, answer_field, id_type = FORMS[dataset.protocol.results_form]
    entries = [{id_field: id_type(number), answer_field: a} for number, a in answers.items()]
    with replacing(path) as partial:
        partial.write_bytes(msgspec.json.encode(entries))


def write_submission(path: Path, dataset: Dataset, split: str, answers: Mapping[str, str]) -> str:
    """Writes the file only if the server would take it. Returns what to tell the user."""
    whole = dataset.protocol.submission_splits[0]
    if missing := dataset.splits[split] - len(answers):
        return f"No submission file: {missing:,} questions have no features. Extract them first."
    if whole not in dataset.splits:
        return f"No submission file: the server wants every id in {whole}. Prepare that split too."
    complete = answers
    if split != whole:
        complete = dict.fromkeys((question.id for question in read_questions(dataset, whole)), "")
        if strangers := answers.keys() - complete.keys():
            return f"No submission file: {whole} lacks question {min(strangers)} of {split}."
        complete.update(answers)
    write_predictions(path, dataset, complete)
    message = f"Submission: {path}"
    if split != whole:
        message += f"\n  Answers outside {split} are blank, so it is for the {split} phase only."
    if (official := dataset.official.get(whole, len(complete))) != len(complete):
        message += f"\n  It has {len(complete):,} questions, and the server wants {official:,}."
    return message
