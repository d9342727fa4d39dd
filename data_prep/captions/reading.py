"""Reading captions, from COCO's files or the user's table, and reading pairs back."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from data_prep.captions.coco_files import COCO_FILE, REJECTIONS, coco_rows, is_coco
from data_prep.captions.lexicon import COLORS
from data_prep.captions.records import METHODS, TYPES, Caption, Pair
from data_prep.datasets import columns
from data_prep.datasets.picture_folder import pictures_under
from data_prep.datasets.release import text_problem
from data_prep.datasets.rows import Header, Row, read_rows, text_lines
from data_prep.datasets.split_names import SPLIT_NAMES
from data_prep.datasets.table import Table
from data_prep.datasets.table_files import tables_under
from data_prep.source import File, Source
from universal_vqa.errors import UserError

Naming = Callable[[Row], str]  # what a row's picture is to be called


def read_captions(source: Path | Table, name: Naming | None = None) -> Iterator[Caption]:
    """In the order of the files."""
    table = source if isinstance(source, Table) else Table(source)

    def captions_in(row: Row) -> list[Caption]:
        if any(str(row.cells.get(mark)).lower() == "true" for mark in REJECTIONS):
            table.leave_out("marked as rejected or precanned", f"{row.file}, {row.place}")
            return []
        names, objects = columns.columns_for(row.cells, "caption"), _objects(row)
        if not names and not objects:
            raise row.error("there is no caption. Give it under the name `caption`.")
        texts = [text for column in names for text in _texts(row, column) if text]
        if not texts and not objects:
            table.leave_out("with a blank caption", f"{row.file}, {row.place}")
            return []
        columns.check_characters(row, *texts, *objects)
        image, split = (name or table.image)(row), _split(row)
        return [Caption(image, text, objects, split) for text in texts or [""]]

    for captions in table.converted(_all_or_no_splits(_caption_rows(table)), captions_in):
        yield from captions
    table.report()


def _caption_rows(table: Table) -> Iterator[Row]:
    path = table.path
    if table.records is None and (path.is_dir() or path.suffix.lower() == ".zip"):
        if files := Source(path).find(COCO_FILE):
            return map(table.as_told, coco_rows(list(files.values())))
        if path.is_file():
            raise UserError(f"{path} has no file like captions_train2014.json.")
        if not tables_under(path) and any(_sidecar_rows(path)):
            return map(table.as_told, _sidecar_rows(path))
    return table.rows(_is_header, ("image", "caption"), _read)


def _is_header(names: Iterable[str]) -> bool:
    has_words = columns.has_column(names, "caption") or columns.has_column(names, "objects")
    return has_words and columns.has_column(names, "image")


def _read(file: Path, is_header: Header) -> Iterator[Row]:
    return coco_rows([File(file)]) if is_coco(file) else read_rows(file, is_header)


def _sidecar_rows(folder: Path) -> Iterator[Row]:
    """A .txt beside each picture, with a caption a line."""
    for picture in pictures_under(folder):
        if (file := picture.with_suffix(".txt")).is_file():
            name = picture.relative_to(folder)
            cells = {"image": name.as_posix(), "split": SPLIT_NAMES.get(name.parts[0].lower(), "")}
            for number, line in enumerate(text_lines(file), 1):
                if line.strip():
                    yield Row(file, f"line {number}", cells | {"caption": line})


def _all_or_no_splits(rows: Iterable[Row]) -> Iterator[Row]:
    first: dict[bool, Row] = {}
    for row in rows:
        first.setdefault(bool(row.cells.get("split")), row)
        if len(first) == 2:
            raise first[False].error(
                f"there is no split, as on {first[True].place}. Write train, val or test."
            )
        yield row


def _split(row: Row) -> str:
    return columns.split_of(row) if row.cells.get("split") else ""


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
    if not (name := next(iter(columns.columns_for(row.cells, "objects")), None)):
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


def read_pairs(source: Path | Table, name: Naming | None = None) -> Iterator[Pair]:
    """In the file's order. A line needs only image, question and answer."""
    table = source if isinstance(source, Table) else Table(source)
    rows = (table.as_told(row) for row in read_rows(table.path, bool))
    yield from table.converted(_all_or_no_splits(rows), lambda row: _pair(row, name or table.image))
    table.report()


def _pair(row: Row, name: Naming) -> Pair:
    question = columns.tidy(columns.field_of(row, "question"))
    if problem := text_problem(question):
        raise row.error(f"the question {problem}")
    if not isinstance(answer := row.cells.get("answer", ""), str | bool):
        raise row.error("answer must be one piece of text.")
    if not (answer := columns.spell_answer(str(answer))):
        raise row.error("there is no answer. Fill it in or remove the line.")
    kind = _one_of(row, "type", TYPES, _type_of(answer))
    method = _one_of(row, "method", METHODS, "template")
    caption, objects = columns.field_of(row, "caption"), tuple(sorted(set(_objects(row))))
    columns.check_characters(row, question, answer, caption, *objects)
    return Pair(name(row), question, answer, kind, method, caption, objects, _split(row))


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
