"""What the columns of a user's table mean, whether it holds questions or captions."""

import ast
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from data_prep.datasets.rows import TABLE_SUFFIXES, Row, without_point
from universal_vqa.errors import UserError

# Each field's column names. Of several in one table, those in the earliest group count.
COLUMNS: dict[str, list[tuple[str, ...]]] = {
    "image": [
        ("image", "img", "picture", "photo"),
        ("image_path", "image_file", "image_filename", "image_name", "file_name", "filename"),
        ("image_id", "file", "path"),
    ],
    "question": [("question",), ("question_text", "questions")],
    "id": [("question_id", "qid"), ("id",)],
    "split": [("split",)],
    "type": [("question_type",), ("type",)],
    "method": [("method",)],
    "caption": [("caption",)],
}
SPLIT_NAMES = {
    **dict.fromkeys(("validation", "valid", "dev"), "val"),
    **{"training": "train", "testing": "test"},
}


def table_in(path: Path) -> Path:
    if path.is_file() and path.suffix.lower() in (*TABLE_SUFFIXES, ".txt"):
        return path
    tables = [file for file in sorted(path.glob("[!.]*")) if file.suffix.lower() in TABLE_SUFFIXES]
    if len(tables) != 1:
        found = f"has {', '.join(t.name for t in tables)}" if tables else "is not and has no table"
        problem = found if path.exists() else "does not exist"
        raise UserError(f"{path} {problem}. Give one CSV, JSON or JSONL file.")
    return tables[0]


def has_column(names: Sequence[str], field: str) -> bool:
    return any(name in names for group in COLUMNS[field] for name in group)


def field_of(row: Row, field: str) -> str:
    for group in COLUMNS[field]:
        if names := [name for name in group if name in row.cells]:
            if any(row.cells[name] != row.cells[names[0]] for name in names):
                raise row.error(f"{' and '.join(names)} could each be the {field}. Rename one.")
            if not isinstance(row.cells[names[0]], str):
                raise row.error(f"{names[0]} must be one piece of text.")
            return row.cells[names[0]]
    return ""


def image_of(row: Row) -> str:
    if not (image := field_of(row, "image")):
        raise row.error("no image is named. Give its file name in the column `image`.")
    return image


def split_of(row: Row) -> str:
    name = field_of(row, "split").lower()
    if name == "all" or not re.fullmatch(r"[a-z0-9_]{1,50}", name):
        raise row.error(f"{name!r} cannot name a split. Write train, val or test.")
    return SPLIT_NAMES.get(name, name)


def list_in(row: Row, name: str) -> list[Any] | None:
    """The cell's items, if it is a list or the text that pandas writes for one."""
    cell = row.cells[name]
    if not (isinstance(cell, str) and cell.startswith("[") and cell.endswith("]")):
        return cell if isinstance(cell, list) else None
    try:
        if not re.search(r"""\S['"]\s+['"]""", cell):  # Python would join these strings
            return list(ast.literal_eval(cell))
    except (ValueError, SyntaxError, TypeError):
        pass
    raise row.error(f'{cell} is not a list like ["red", "pink"].')


def check_characters(row: Row, *texts: str) -> None:
    if re.search("[\0\ud800-\udfff]", "".join(texts)):
        raise row.error("the text has a broken character. Save the file as UTF-8.")


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def spell_answer(answer: str) -> str:
    """One spelling for what spreadsheets and data frames write in several ways."""
    answer = tidy(answer).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return {"true": "yes", "false": "no"}.get(answer) or without_point(answer)
