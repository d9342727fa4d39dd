"""The user's own data: pictures, and a table of image, question and answers."""

import collections
import dataclasses
import itertools
import logging
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from data_prep.datasets import columns
from data_prep.datasets.answer_cells import answers_in
from data_prep.datasets.picture_folder import PictureFolder, short_digest
from data_prep.datasets.question_layouts import one_for_each_question
from data_prep.datasets.release import Release, text_problem
from data_prep.datasets.rows import Row, without_point
from data_prep.datasets.split_names import train_or_val
from data_prep.datasets.table import FLAGS, Table
from universal_vqa.data.catalog import Dataset, Protocol
from universal_vqa.data.question import Question, content_of
from universal_vqa.errors import UserError
from universal_vqa.scoring.normalised import are_votes, marks_of, normalised

logger = logging.getLogger(__name__)

FIELDS = ("image", "question", "answer")
VAL_SHARE = 0.1


class Custom(Release):
    protocol = Protocol("normalised_accuracy", max_tokens=45, guess_by="family")
    flags = FLAGS

    def __init__(self, path: Path, images: Path | None = None, **reading: Any):
        """`reading` are the other fields of a `Table`."""
        super().__init__(path)
        self.table = Table(path, images, **reading)
        self._questions = self._read()
        self.table.report()
        if not self._questions:
            raise UserError(f"{path} has no questions.")
        if unsplit := self._questions.pop("", None):
            for split, question in zip(_splits_by_image(unsplit), unsplit, strict=True):
                self._questions.setdefault(split, []).append(question)
        if "val" not in self._questions:
            self.protocol = dataclasses.replace(self.protocol, eval_splits=("test",))

    def splits(self) -> list[str]:
        return sorted(self._questions)

    def questions(self, split: str) -> Iterator[Question]:
        return iter(self._questions[split])

    def collection(self, root: Path) -> str:
        return self.table.collection

    def picture_source(self, root: Path) -> Path:
        return self.table.picture_source

    def targets(self, question: Question) -> Mapping[str, float]:
        """Alternatives all score 1, and an answer given less often than another scores less."""
        if scores := question.details.get("scores"):
            return scores
        votes = collections.Counter(question.answers).most_common()
        if are_votes(question.answers):
            marks = marks_of(question)
            return {answer: marks[normalised(answer)] for answer, _ in votes}
        return {answer: count / votes[0][1] for answer, count in votes}

    def spell(self, answer: str) -> str:
        return columns.spell_answer(answer)

    @classmethod
    def pictures(cls, dataset: Dataset, folder: Path) -> dict[str, Path]:
        from universal_vqa.data.table import load_table
        from universal_vqa.text.tokenizer import WORDS

        tables = (load_table(dataset, split, WORDS) for split in dataset.splits)
        return PictureFolder(folder).locate({key for table in tables for key in table.images.names})

    def _read(self) -> dict[str, list[Question]]:
        """By the split that the source gives them, or under ""."""
        found: dict[str, dict[str, tuple[Question, Path, str]]] = collections.defaultdict(dict)
        # Rows are numbered within each split's files, so that a file has the same ids on its own.
        numbers: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
        unused: dict[str, None] = {}
        guessed: dict[str, str] = {}

        def add(row: Row) -> None:
            question = self._question(row, next(numbers[self.table.files[row.file]]))
            split = columns.split_of(row) if row.cells.get("split") else ""
            if earlier := found[split].get(question.id):
                where = earlier[2] if earlier[1] == row.file else f"{earlier[1]}, {earlier[2]}"
                raise row.error(f"the id {question.id} is also on {where}. Ids must differ.")
            found[split][question.id] = question, row.file, row.place
            if len(found[split]) == 1:
                guessed.update(columns.guessed(row.cells))
            if not question.answers:
                unused.update(dict.fromkeys(columns.unused(row.cells)))

        collections.deque(self.table.converted(question_rows(self.table), add), maxlen=0)
        for field, name in guessed.items():
            logger.warning(
                f"The {field} is taken from `{name}`. --columns can name another column."
            )
        if len(found) > 1:
            for _, file, place in found.pop("", {}).values():
                problem = "there is no split, as other rows have. Write train, val or test."
                self.table.reject(Row(file, place, {}).error(problem))
        hint = ""
        if unused:
            hint = f" If one of {', '.join(unused)} holds it, name it with --columns answer=NAME."
        kept = {split: self._answered(split, found[split].values(), hint) for split in found}
        return {split: questions for split, questions in kept.items() if questions}

    def _answered(
        self, split: str, placed: Collection[tuple[Question, Path, str]], hint: str
    ) -> list[Question]:
        """A split has answers for all of its questions or for none, and train has them."""
        if split != "train" and not any(question.answers for question, _, _ in placed):
            if hint:
                logger.warning(f"In {self.path}, {split or 'test'} has no answer.{hint}")
            return [question for question, _, _ in placed]
        for question, file, place in placed:
            if not question.answers:
                problem = (
                    "there is no answer. Give one in the column `answer`, or put the questions "
                    f"without answers in a split of their own, such as test.{hint}"
                )
                self.table.reject(Row(file, place, {}).error(problem))
        return [question for question, _, _ in placed if question.answers]

    def _question(self, row: Row, number: int) -> Question:
        text, family = (columns.tidy(columns.field_of(row, name)) for name in ("question", "type"))
        if problem := text_problem(text):
            raise row.error(f"the question {problem}")
        answers, scores = answers_in(row)
        columns.check_characters(row, text, family, *answers)
        given_id = without_point(columns.field_of(row, "id"))
        question = Question(given_id or str(number), self.table.key(row), text, answers)
        if family:
            question = question._replace(types={"family": sys.intern(family)})
        return question._replace(details={"scores": scores}) if scores else question


def question_rows(table: Table) -> Iterator[Row]:
    """One for each question, in order, whether or not there are answers. No picture is opened."""
    return table.rows(_is_header, FIELDS, expand=one_for_each_question)


def _is_header(names: Iterable[str]) -> bool:
    return columns.has_column(names, "image") and columns.has_column(names, "question")


def _splits_by_image(questions: Sequence[Question]) -> list[str]:
    """By content, so that copies stay together and new rows move no picture to the other side."""
    if not any(question.answers for question in questions):
        return ["test"] * len(questions)
    return train_or_val([_lot(question.image) for question in questions], VAL_SHARE)


def _lot(image: str) -> int:
    digest = content if (content := content_of(image)) != image else short_digest(image.encode())
    return int(digest[:8], 16)
