"""Answers to any number of questions, as a file of CSV or JSON Lines that grows as they come.

The rows wait in a temporary database. So memory stays flat, and a picture is encoded once wherever
in the table its questions are.
"""

import contextlib
import csv
import hashlib
import io
import itertools
import json
import logging
import operator
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from tqdm import tqdm

from universal_vqa.errors import UserError
from universal_vqa.files import inert, read_json, sole_writer, write_json
from universal_vqa.inference.predictor import QUESTIONS_AT_ONCE, Predictor

logger = logging.getLogger(__name__)

DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": "", ".ndjson": ""}
ADDED = ("prediction", "confidence", "model_score", "error")


class Asked(NamedTuple):
    picture: str  # its file
    question: str
    cells: dict[str, Any]  # what its row begins with


class Progress(msgspec.Struct):
    """It lies beside a file until that is complete."""

    job: str  # the digest of the model, the choices and the rows
    rows: int = 0
    size: int = 0
    unreadable: int = 0


def check_output(out: Path) -> None:
    """Only earlier answers may be replaced."""
    if out.suffix.lower() not in DELIMITERS:
        raise UserError(f"--out must end in {', '.join(DELIMITERS)}, and {out} does not.")
    if out.exists() and not _progress_file(out).exists():
        with out.open("rb") as file:
            first = file.readline(1 << 20)
        if first and not all(name.encode() in first for name in ADDED):
            raise UserError(f"{out} exists, and holds no earlier answers. Choose another --out.")


def write_answers(
    model: Predictor, asked: Iterable[Asked], out: Path, choices: Sequence[str] = ()
) -> None:
    """A row for each of `asked`, in their order. The same call continues an interrupted one."""
    check_output(out)
    model.answer_each([], 1, choices)  # refuses bad choices
    with contextlib.closing(sqlite3.connect("")) as waiting:
        columns, count, digest = _store(asked, waiting)
        digest.update(json.dumps([model.identity, choices]).encode())
        with sole_writer(out.parent, lock := f".{out.name}.lock"):
            progress = _resume(out, digest.hexdigest())
            rows = _answered(model, waiting, progress.rows, choices)
            with tqdm(
                rows, total=count, initial=progress.rows, unit=" questions", disable=None
            ) as bar:
                _append(out, iter(bar), columns, progress)
            _progress_file(out).unlink()
        (out.parent / lock).unlink(missing_ok=True)
    logger.info(f"{count:,} rows are in {out}.")
    if choices or not model.calibration:
        logger.info("`confidence` is empty, as these scores are not calibrated. See `model_score`.")
    if progress.unreadable:
        logger.warning(f"{progress.unreadable:,} have no answer. Their column `error` says why.")


def _store(asked: Iterable[Asked], waiting: sqlite3.Connection) -> tuple[list[str], int, Any]:
    """Returns the columns, the number of rows and their digest."""
    waiting.execute("CREATE TABLE asked (id INTEGER PRIMARY KEY, picture, question, cells, reply)")
    columns, digest, count = dict[str, Any](), hashlib.sha256(), 0
    for count, row in enumerate(asked, 1):
        # JSON also holds a file name that is not UTF-8.
        fields = [json.dumps(field, default=str) for field in row]
        waiting.execute("INSERT INTO asked VALUES (?, ?, ?, ?, NULL)", [count, *fields])
        digest.update("".join(fields).encode())
        columns |= row.cells
    if not count:
        raise UserError("There are no questions to answer.")
    waiting.execute("CREATE INDEX by_picture ON asked (picture)")
    return [*(name for name in columns if name not in ADDED), *ADDED], count, digest


def _resume(out: Path, job: str) -> Progress:
    if not (_progress_file(out).exists() and out.exists()):
        return Progress(job)
    progress = msgspec.convert(read_json(_progress_file(out)), Progress)
    if not progress.rows:
        return Progress(job)
    if progress.job != job or out.stat().st_size < progress.size:
        raise UserError(
            f"{out} is unfinished, and its questions, its model or the file itself have changed "
            "since. Delete it, or choose another --out."
        )
    logger.info(f"Continuing {out} after its {progress.rows:,} rows.")
    return progress


def _answered(
    model: Predictor, waiting: sqlite3.Connection, done: int, choices: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """The rows after the first `done`, each as soon as all before it have their answers."""
    waiting.execute("DELETE FROM asked WHERE id <= ?", [done])
    waiting.execute(
        "CREATE TABLE plan AS SELECT id, picture, question FROM asked "
        "ORDER BY MIN(id) OVER (PARTITION BY picture), id"
    )
    plan = waiting.execute("SELECT picture, question FROM plan ORDER BY rowid")
    groups = itertools.groupby(plan, operator.itemgetter(0))
    jobs = ((json.loads(name), [json.loads(q) for _, q in rows]) for name, rows in groups)
    numbers = waiting.execute("SELECT id FROM plan ORDER BY rowid")
    for (number,), reply in zip(numbers, model.answer_each(jobs, 1, choices), strict=True):
        if isinstance(reply, UserError):
            added: tuple = None, None, None, str(reply)
        else:
            (first,) = reply
            confidence = first.confidence and round(first.confidence, 6)
            added = first.answer, confidence, round(first.score, 6), None
        waiting.execute("UPDATE asked SET reply = ? WHERE id = ?", [json.dumps(added), number])
        next_row = "SELECT cells, reply FROM asked WHERE id = ? AND reply NOT NULL"
        while row := waiting.execute(next_row, [done + 1]).fetchone():
            yield json.loads(row[0]) | dict(zip(ADDED, json.loads(row[1]), strict=True))
            done += 1


def _append(
    out: Path, rows: Iterator[dict[str, Any]], columns: Sequence[str], progress: Progress
) -> None:
    delimiter = DELIMITERS[out.suffix.lower()]
    while batch := list(itertools.islice(rows, QUESTIONS_AT_ONCE)):
        if not delimiter:
            text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in batch)
        else:
            lines = [[row.get(name) for name in columns] for row in batch]
            text = _csv_text(lines if progress.rows else [columns, *lines], delimiter)
        if not progress.rows:
            write_json(_progress_file(out), msgspec.to_builtins(progress))
        with out.open("ab") as file:
            file.truncate(progress.size)  # what a killed job had written but not yet recorded
            progress.size += file.write(text.encode(errors="backslashreplace"))
        progress.rows += len(batch)
        progress.unreadable += sum(bool(row["error"]) for row in batch)
        write_json(_progress_file(out), msgspec.to_builtins(progress))


def _csv_text(lines: Iterable[Sequence[Any]], delimiter: str) -> str:
    def text(cell: Any) -> Any:
        if isinstance(cell, list | dict):
            return json.dumps(cell, ensure_ascii=False)
        return inert(cell) if isinstance(cell, str) else cell

    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(map(text, line) for line in lines)
    return file.getvalue()


def _progress_file(out: Path) -> Path:
    return out.with_name(f"{out.name}.unfinished")
