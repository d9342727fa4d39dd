"""Layouts in which a row is not yet one question with its answers."""

import itertools
import re
import string
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from data_prep.datasets import columns
from data_prep.datasets.rows import Row, read_rows, without_point
from data_prep.datasets.table_files import annotations_of

CHAT_COLUMNS = ("conversations", "messages")
ASKS, REPLIES = ("human", "user"), ("gpt", "assistant")
CHOICE_COLUMN = re.compile(r"answer_?(\d+)")


def one_for_each_question(given: Iterable[Row]) -> Iterator[Row]:
    """The rows of one file, in their order."""
    rows = iter(given)
    for first in itertools.islice(rows, 1):
        rows, names = itertools.chain([first], rows), first.cells.keys()
        if any(isinstance(first.cells.get(name), list) for name in CHAT_COLUMNS):
            rows = (question for row in rows for question in _turns(row))
        elif "correct_answer" in names and any(map(CHOICE_COLUMN.fullmatch, names)):
            rows = _correct_choices(list(rows))
        elif "question_id" in names and not columns.has_column(names, "answer"):
            rows = _annotated(rows, answers) if (answers := annotations_of(first.file)) else rows
        yield from rows


def _turns(row: Row) -> Iterator[Row]:
    """LLaVA's conversations and chat messages: each of the user's turns, with the reply to it."""
    turns = next((row.cells[name] for name in CHAT_COLUMNS if name in row.cells), None)
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        raise row.error('a conversation must be a list of {"role": ..., "content": ...}.')
    # One id covers all the turns.
    shared = {name: row.cells[name] for name in row.cells if name not in (*CHAT_COLUMNS, "id")}
    asked: list[dict[str, Any]] = []
    for turn in turns:
        text, pictures = _parts(turn.get("value", turn.get("content")))
        if pictures:
            shared = shared | {"image": pictures}
        if (role := turn.get("from", turn.get("role"))) in ASKS:
            asked.append(shared | {"question": text})
        elif role in REPLIES and asked:
            asked[-1].setdefault("answer", text)
    for number, cells in enumerate(asked, 1):
        if len(asked) > 1:
            cells.pop("question_id", None)
        yield Row(row.file, f"{row.place}, turn {number}", cells)


def _parts(content: Any) -> tuple[str, list[Any]]:
    """A message's text and pictures. It is one text, or a list of typed parts."""
    parts = [p for p in content if isinstance(p, dict)] if isinstance(content, list) else []
    texts = [part.get("text") for part in parts] if parts else [content]
    text = " ".join(str(text) for text in texts if text is not None)
    found = (part.get("image") or part.get("path") or part.get("url") for part in parts)
    return text.replace("<image>", " ").strip(), list(filter(None, found))


def _correct_choices(rows: list[Row]) -> Iterator[Row]:
    """`correct_answer` is the answer itself, or in every row the number or letter of a choice."""
    correct = [columns.spell_answer(str(row.cells.get("correct_answer", ""))) for row in rows]
    choices = [
        {
            match[1]: row.cells[match[0]]
            for match in map(CHOICE_COLUMN.fullmatch, row.cells)
            if match
        }
        for row in rows
    ]
    pointers = [re.fullmatch(r"(?:answer[ _]?)?(\d|[a-z])|", text) for text in correct]
    are_answers = all(
        not text or text in (columns.spell_answer(str(choice)) for choice in offered.values())
        for text, offered in zip(correct, choices, strict=True)
    )
    if are_answers or not all(pointers):
        yield from rows
        return
    numbers = {letter: str(number) for number, letter in enumerate(string.ascii_lowercase, 1)}
    for row, pointer, offered in zip(rows, pointers, choices, strict=True):
        if pointer and pointer[1]:
            if (number := numbers.get(pointer[1], pointer[1])) not in offered:
                raise row.error(f"correct_answer is {pointer[0]}, and there is no answer{number}.")
            row = row.having(correct_answer=offered[number])
        yield row


def _annotated(rows: Iterable[Row], file: Path) -> Iterator[Row]:
    """VQA's two files, joined by `question_id`."""
    annotations: dict[str, dict[str, Any]] = {}
    for row in read_rows(file, bool):
        kept = [*columns.columns_for(row.cells, "answer"), *columns.columns_for(row.cells, "type")]
        cells = {name: row.cells[name] for name in kept}
        if annotations.setdefault(_question_id(row), cells) is not cells:
            raise row.error("this question is annotated twice. Remove one annotation.")
    for row in rows:
        yield row.having(**annotations.pop(_question_id(row), {}))


def _question_id(row: Row) -> str:
    if not (number := row.cells.get("question_id")):
        raise row.error("there is no question_id, by which questions and annotations are joined.")
    return without_point(str(number))
