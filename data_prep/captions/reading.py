"""Reading captions, from COCO's files or the user's table, and reading pairs back."""

import codecs
import contextlib
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import ijson

from data_prep.captions.lexicon import COLORS
from data_prep.captions.records import METHODS, TYPES, Caption, Pair
from data_prep.datasets import columns
from data_prep.datasets.coco import CocoRelease
from data_prep.datasets.release import text_problem
from data_prep.datasets.rows import MissingHeaderError, Row, read_rows, without_point
from data_prep.source import File, Source
from universal_vqa.errors import UserError

COCO_FILE = r"captions_.*\.json"
# A table's captions are in all the columns that fit the earliest of these that any fits.
CAPTION_COLUMNS = [
    re.compile(rf"(?:{names})s?_?\d*")
    for names in ("caption|caption_text", "sentence|description", "text|alt|alt_text|comment")
]
OBJECT_COLUMNS = ("objects", "object_words", "object")


def read_captions(path: Path) -> Iterator[Caption]:
    """In the order of the files."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a COCO caption file, or a CSV or JSONL file.")
    if path.is_dir() or path.suffix.lower() == ".zip":
        if files := Source(path).find(COCO_FILE):
            return _coco_captions(list(files.values()))
        if path.is_file():
            raise UserError(f"{path} has no file like captions_train2014.json.")
    file = columns.table_in(path)
    return _coco_captions([File(file)]) if _is_coco(file) else _table_captions(file)


def _is_coco(file: Path) -> bool:
    if file.suffix.lower() != ".json":
        return False
    with contextlib.suppress(UserError):  # the table reader says on which line JSON is broken
        return all(next(_items(File(file), key), None) for key in ("images", "annotations"))
    return False


def _items(file: File, key: str) -> Iterator[Any]:
    with file.open() as stream:
        stream.seek(3 if stream.read(3) == codecs.BOM_UTF8 else 0)
        try:
            yield from ijson.items(stream, f"{key}.item")
        except (ijson.JSONError, UnicodeError):
            raise UserError(f"{file} is cut short or is not JSON in UTF-8.") from None


def _coco_captions(files: Sequence[File]) -> Iterator[Caption]:
    """COCO's years share photographs but split them differently, so the earliest year counts."""
    with contextlib.closing(sqlite3.connect("")) as index:  # a temporary file
        index.execute("CREATE TABLE images (file, id, name, photo UNIQUE, PRIMARY KEY (file, id))")
        for file in sorted(files, key=lambda file: (re.findall(r"\d{4}", file.name), file.name)):
            try:
                yield from _coco_file(file, index)
            except (KeyError, TypeError, AttributeError) as error:
                raise UserError(
                    f"{file} is not a COCO caption file ({error}). Each of its images needs an id "
                    "and a file_name, and each annotation an image_id and a caption."
                ) from None


def _coco_file(file: File, index: sqlite3.Connection) -> Iterator[Caption]:
    named = re.search(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])", file.name.lower())
    source = str(file)
    for image in _items(file, "images"):
        name = image["file_name"].strip()
        stem = Path(name).stem
        photo = key if (key := CocoRelease.key_of(stem)) != stem else f"{source}/{image['id']}"
        seen = index.execute("SELECT 1 FROM images WHERE photo = ?", [photo]).fetchone()
        entry = (source, str(image["id"]), *((None, None) if seen else (name, photo)))
        index.execute("INSERT OR IGNORE INTO images VALUES (?, ?, ?, ?)", entry)
    for number, annotation in enumerate(_items(file, "annotations"), 1):
        wanted = (source, str(annotation["image_id"]))
        found = index.execute(
            "SELECT name FROM images WHERE file = ? AND id = ?", wanted
        ).fetchone()
        if not found:
            raise UserError(f"{file}, annotation {number}: `images` has no id {wanted[1]}. Add it.")
        text = columns.tidy(annotation["caption"] or "")
        if found[0]:
            yield Caption(found[0], text, split=named[1] if named else "")


def _table_captions(file: Path) -> Iterator[Caption]:
    def is_header(names: Sequence[str]) -> bool:
        return columns.has_column(names, "image") and bool(_caption_columns(names))

    for row, split in _with_splits(_rows(file, is_header, "image and caption")):
        image, objects = without_point(columns.image_of(row)), _objects(row)
        if not (names := _caption_columns(list(row.cells))) and not objects:
            raise row.error("there is no caption. Give it under the name `caption`.")
        texts = [text for name in names for text in _texts(row, name)]
        columns.check_characters(row, image, *texts, *objects)
        yield from (Caption(image, text, objects, split) for text in texts or [""])


def _rows(file: Path, is_header: Callable[[Sequence[str]], bool], needed: str) -> Iterator[Row]:
    try:
        yield from read_rows(file, is_header)
    except MissingHeaderError as error:
        raise UserError(f"{error} with the columns {needed}.") from None


def _with_splits(rows: Iterator[Row]) -> Iterator[tuple[Row, str]]:
    """Every row has a split, or none has."""
    first: dict[bool, Row] = {}
    for row in rows:
        first.setdefault(given := bool(columns.field_of(row, "split")), row)
        if len(first) == 2:
            raise first[False].error(
                f"there is no split, as on line {first[True].line}. Write train, val or test."
            )
        yield row, columns.split_of(row) if given else ""


def _caption_columns(names: Sequence[str]) -> list[str]:
    found = (list(filter(pattern.fullmatch, names)) for pattern in CAPTION_COLUMNS)
    return next(filter(None, found), [])


def _texts(row: Row, name: str) -> Iterator[str]:
    cell = row.cells[name]
    is_prose = isinstance(cell, str) and not re.match(r"""\[\s*['"\]]""", cell)  # as "[blurred]"
    items = None if is_prose else columns.list_in(row, name)
    for item in [cell] if items is None else items:
        if isinstance(item, dict):
            item = next((item[key] for key in ("caption", "raw", "text") if key in item), item)
        if not isinstance(item, str | None):
            raise row.error(f"{name} must be text or a list of texts.")
        yield columns.tidy(item or "")


def _objects(row: Row) -> tuple[str, ...]:
    name = next((name for name in OBJECT_COLUMNS if name in row.cells), None)
    if name is None:
        return ()
    words = columns.list_in(row, name)
    if words is None:
        cell = row.cells[name]
        words = re.split("[|;,]", cell) if isinstance(cell, str) else [cell]
    if not all(isinstance(word, str) for word in words):
        raise row.error(f'{name} must be words, as in ["dog", "ball"] or dog|ball.')
    return tuple(filter(None, (columns.tidy(word).lower() for word in words)))


def holds_pairs(path: Path) -> bool:
    """Whether this is a file such as `uvqa synthesize` writes, and not one of captions."""
    if not path.is_file() or path.suffix.lower() not in (".jsonl", ".ndjson"):
        return False
    first = next(read_rows(path, bool), None)
    return first is not None and "question" in first.cells


def read_pairs(path: Path) -> Iterator[Pair]:
    """In the file's order. A line needs only image, question and answer."""
    for row, split in _with_splits(read_rows(path, bool)):
        image, question = columns.image_of(row), columns.tidy(columns.field_of(row, "question"))
        if problem := text_problem(question):
            raise row.error(f"the question {problem}")
        if not isinstance(answer := row.cells.get("answer", ""), str | bool):
            raise row.error("answer must be one piece of text.")
        if not (answer := columns.spell_answer(str(answer))):
            raise row.error("there is no answer. Fill it in or remove the line.")
        kind = _one_of(row, "type", TYPES, _type_of(answer))
        method = _one_of(row, "method", METHODS, "template")
        caption, objects = columns.field_of(row, "caption"), tuple(sorted(set(_objects(row))))
        columns.check_characters(row, image, question, answer, caption, *objects)
        yield Pair(image, question, answer, kind, method, caption, objects, split)


def _one_of(row: Row, field: str, known: Sequence[str], default: str) -> str:
    value = columns.field_of(row, field).lower().replace("colour", "color") or default
    if value not in known:
        raise row.error(f"there is no {field} {value!r}. Choose from: {', '.join(known)}.")
    return value


def _type_of(answer: str) -> str:
    if answer in ("yes", "no"):
        return "yes/no"
    if answer.isdecimal():
        return "number"
    return "color" if answer in COLORS else "phrase" if " " in answer else "object"
