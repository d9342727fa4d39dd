"""The user's own data: a folder of pictures, and a table of image, question and answers."""

import collections
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from data_prep.datasets.columns import (
    check_characters,
    field_of,
    has_column,
    image_of,
    list_in,
    spell_answer,
    split_of,
    table_in,
    tidy,
)
from data_prep.datasets.picture_folder import PictureFolder, content_of
from data_prep.datasets.release import Release, text_problem
from data_prep.datasets.rows import MissingHeaderError, Row, read_rows, without_point
from universal_vqa.data.catalog import Dataset, Protocol
from universal_vqa.data.question import Question
from universal_vqa.errors import UserError
from universal_vqa.scoring.normalised import are_votes, marks_of, normalised

ANSWER_COLUMN = re.compile(r"answers?_?\d*")
VAL_SHARE = 0.1


class Custom(Release):
    protocol = Protocol("normalised_accuracy", max_tokens=45, guess_by="family")
    flags = ("images",)

    def __init__(self, path: Path, images: Path | None = None):
        super().__init__(path)
        file = table_in(path)
        self.folder = PictureFolder(images or file.parent)
        try:
            rows = list(read_rows(file, _is_header))
        except MissingHeaderError as error:
            raise UserError(f"{error} with the columns image, question and answer.") from None
        if not rows:
            raise UserError(f"{file} has no questions.")
        questions = [self._question(row, number) for number, row in enumerate(rows)]
        given = _given_splits(rows)
        _check_together(rows, questions, given or [""] * len(rows))
        self._questions = collections.defaultdict(list)
        for split, question in zip(given or _splits_by_image(questions), questions, strict=True):
            self._questions[split].append(question)
        if "val" not in self._questions:
            self.protocol = dataclasses.replace(self.protocol, eval_splits=("test",))

    def splits(self) -> list[str]:
        return sorted(self._questions)

    def questions(self, split: str) -> Iterator[Question]:
        return iter(self._questions[split])

    def collection(self, root: Path) -> str:
        return self.folder.collection

    def picture_source(self, root: Path) -> Path:
        return self.folder.folder

    def targets(self, question: Question) -> Mapping[str, float]:
        """Alternatives all score 1, and an answer given less often than another scores less."""
        votes = collections.Counter(question.answers).most_common()
        if are_votes(question.answers):
            marks = marks_of(question)
            return {answer: marks[normalised(answer)] for answer, _ in votes}
        return {answer: count / votes[0][1] for answer, count in votes}

    def spell(self, answer: str) -> str:
        return spell_answer(answer)

    @classmethod
    def pictures(cls, dataset: Dataset, folder: Path) -> dict[str, Path]:
        from universal_vqa.data.table import load_table
        from universal_vqa.text.tokenizer import WORDS

        tables = (load_table(dataset, split, WORDS) for split in dataset.splits)
        return PictureFolder(folder).locate({key for table in tables for key in table.images.names})

    def _question(self, row: Row, number: int) -> Question:
        image, text, family = image_of(row), field_of(row, "question"), field_of(row, "type")
        if problem := text_problem(text := tidy(text)):
            raise row.error(f"the question {problem}")
        answers = [answer for answer in map(self.spell, _answers(row)) if answer]
        check_characters(row, image, text, family, *answers)
        try:
            key = self.folder.key(image)
        except UserError as error:
            raise row.error(str(error)) from None
        types = {"family": tidy(family)} if family else {}
        return Question(
            without_point(field_of(row, "id")) or str(number), key, text, answers, types
        )


def _is_header(names: Sequence[str]) -> bool:
    return has_column(names, "image") and has_column(names, "question")


def _answers(row: Row) -> Iterator[str]:
    for name in filter(ANSWER_COLUMN.fullmatch, row.cells):
        for answer in _listed(row, name):
            answer = answer.get("answer", answer) if isinstance(answer, dict) else answer
            if not isinstance(answer, str | int | float | None):
                raise row.error(f"{name} must be text, a number, true, false or a list of those.")
            yield "" if answer is None else str(answer)


def _listed(row: Row, name: str) -> list[Any]:
    if (items := list_in(row, name)) is not None:
        return items
    if not isinstance(cell := row.cells[name], str):
        return [cell]
    if name == "answers" and "|" not in cell and re.search(r";|\D,|,\D", cell):
        raise row.error(
            f"{cell!r} could be one answer or several. Put | between answers, or name the column "
            "`answer` if there is one."
        )
    return cell.split("|") if name == "answers" else [cell]


def _given_splits(rows: Sequence[Row]) -> list[str]:
    return list(map(split_of, rows)) if any(field_of(row, "split") for row in rows) else []


def _splits_by_image(questions: Sequence[Question]) -> list[str]:
    """By content, so that copies stay together and new rows move no picture to the other side."""
    if not any(question.answers for question in questions):
        return ["test"] * len(questions)
    lots = [int(content_of(question.image)[:8], 16) / 16**8 for question in questions]
    # With few pictures, each side still gets one, and train comes first.
    limit = min(max(VAL_SHARE, min(lots)), max(lots) - 16**-8)
    return ["val" if lot <= limit else "train" for lot in lots]


def _check_together(
    rows: Sequence[Row], questions: Sequence[Question], splits: Sequence[str]
) -> None:
    answered = {split for split, q in zip(splits, questions, strict=True) if q.answers} | {"train"}
    lines: dict[tuple[str, str], int] = {}
    for row, question, split in zip(rows, questions, splits, strict=True):
        if not question.answers and split in answered:
            raise row.error(
                "there is no answer. Give one in the column `answer`, or put the questions "
                "without answers in a split of their own, such as test."
            )
        if (split, question.id) in lines:
            first = lines[split, question.id]
            raise row.error(f"the id {question.id} is also on line {first}. Ids must differ.")
        lines[split, question.id] = row.line
