"""Reading captions, from COCO's files or the user's table, and reading pairs back."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from data_prep.captions.coco_files import COCO_FILE, coco_captions, is_coco, is_official, names_coco
from data_prep.captions.lexicon import COLORS
from data_prep.captions.records import METHODS, TYPES, Caption, Pair
from data_prep.datasets import columns
from data_prep.datasets.release import text_problem
from data_prep.datasets.rows import MissingHeaderError, Row, read_rows, without_point
from data_prep.source import File, Source
from universal_vqa.errors import UserError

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
            return coco_captions(list(files.values()))
        if path.is_file():
            raise UserError(f"{path} has no file like captions_train2014.json.")
    file = columns.table_in(path)
    return coco_captions([File(file)]) if is_coco(file) else _table_captions(file)


def is_about_coco(path: Path) -> bool:
    """Whether the source itself says that its pictures are COCO's."""
    if (path.is_dir() or path.suffix.lower() == ".zip") and (files := Source(path).find(COCO_FILE)):
        return any(map(is_official, files.values()))
    if is_coco(file := columns.table_in(path)):
        return is_official(File(file))
    first = next(read_rows(file, lambda names: columns.has_column(names, "image")), None)
    return first is not None and names_coco(first.cells)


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
