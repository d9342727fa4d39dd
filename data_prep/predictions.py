"""Reading anyone's predictions, and matching them to a split's questions."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from data_prep.datasets.rows import MissingHeaderError, read_rows, text_lines, without_point
from data_prep.scenes.programs import answer_text
from data_prep.source import File
from universal_vqa.errors import UserError, first_few
from universal_vqa.files import restored

Answer = str | bool | int | float
FORMS = 'Each prediction needs "question_id" and "answer", or GQA\'s "questionId" and "prediction".'
ID_COLUMNS = ("question_id", "questionid")
ANSWER_COLUMNS = ("text", "answer", "prediction")  # the last wins


class Entry(msgspec.Struct, gc=False):
    """In the form of the VQA server or of GQA's."""

    question_id: int | float | str | None = None
    gqa_id: int | str | None = msgspec.field(default=None, name="questionId")
    answer: Answer | None = None
    prediction: Answer | None = None
    text: Any = None  # LLaVA's name for it


def read_predictions(path: Path, ids: Sequence[str]) -> list[str]:
    """The answer for each of `ids`. The file must have exactly one for each."""
    if path.suffix.lower() == ".txt":
        return _read_lines(path, len(ids))
    pairs = _read_json(path) if path.suffix.lower() == ".json" else _read_table(path)
    answers = dict(pairs)
    if len(pairs) != len(ids) or answers.keys() != set(ids):
        raise UserError(_mismatch(path, [number for number, _ in pairs], ids))
    return [answers[number] for number in ids]


def _read_json(path: Path) -> list[tuple[str, str]]:
    pairs = []
    for place, entry in enumerate(File(path).read(list[Entry]), 1):
        number = entry.gqa_id if entry.question_id is None else entry.question_id
        answer = entry.answer if entry.prediction is None else entry.prediction
        if answer is None and isinstance(entry.text, str):
            answer = entry.text
        if number is None or answer is None:
            raise UserError(f"{path}, record {place} is incomplete. {FORMS}")
        pairs.append((_text(number), _text(answer)))
    return pairs


def _text(value: Answer) -> str:
    return without_point(str(value)) if isinstance(value, float) else answer_text(value)


def _read_table(path: Path) -> list[tuple[str, str]]:
    try:
        rows = list(read_rows(path, lambda names: bool(set(names) & set(ID_COLUMNS))))
    except MissingHeaderError as error:
        raise UserError(f"{error}. {FORMS}") from None
    pairs = []
    for row in rows:
        numbers, answers = (
            [row.cells[name] for name in names if name in row.cells]
            for names in (ID_COLUMNS, ANSWER_COLUMNS)
        )
        if not numbers or not answers or isinstance(answers[-1], list | dict):
            raise row.error(FORMS)
        pairs.append((restored(without_point(str(numbers[0]))), restored(_text(answers[-1]))))
    return pairs


def _read_lines(path: Path, count: int) -> list[str]:
    """The form of CLEVR's own checker: one answer a line, in the order of the questions."""
    text = "".join(text_lines(path))
    answers = [line.strip() for line in text.rstrip().split("\n")]
    if len(answers) != count:
        raise UserError(f"{path} has {len(answers):,} lines, for {count:,} questions.")
    return answers


def _mismatch(path: Path, given: Sequence[str], ids: Sequence[str]) -> str:
    counts, known = collections.Counter(given), set(ids)
    problems = {
        "missing": [number for number in ids if number not in counts],
        "unknown": [number for number in counts if number not in known],
        "repeated": [number for number, count in counts.items() if count > 1],
    }
    lines = (
        f"  {len(found):,} {name}: {first_few(found)}" for name, found in problems.items() if found
    )
    heading = f"{path} needs one answer for each of the split's {len(ids):,} question ids."
    return "\n".join([heading, *lines, "Check the dataset's name and --split."])
