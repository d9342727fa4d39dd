"""What the columns of a user's table mean, whether it holds questions or captions."""

import ast
import functools
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

from data_prep.datasets.rows import Row, column_name, without_point
from data_prep.datasets.split_names import split_named
from universal_vqa.errors import UserError

# Patterns of each field's column names. Of several in one table, those of the earliest count.
COLUMNS = {
    "image": [
        "image|img|picture|photo",
        "image_path|image_file|image_filename|image_name|file_name|filename",
        "(img|image)_?(name|path|file|fn)|images",
        "image_id|file|path",
        "img_?id|imageid",
    ],
    "question": ["question", "question_text|questions", "query|sent", "text"],
    "answer": [
        "correct_answer",
        r"answers?_?\d*",
        "direct_answers",
        "multiple_choice_answer",
        "labels?",
    ],
    "caption": [
        r"(caption|caption_text)s?_?\d*",
        r"(caption_str|sentence|description)s?_?\d*",
        r"(text|alt|alt_text|comment)s?_?\d*",
    ],
    "objects": ["objects", "object_words", "object"],
    "id": ["question_id|qid", "id"],
    "split": ["split"],
    "type": ["question_type", "type"],
    "method": ["method"],
}
USED_FOR_QUESTIONS = ("image", "question", "answer", "id", "split", "type")


def columns_for(names: Iterable[str], field: str) -> list[str]:
    """Those of a table's `names` that hold the field."""
    return _columns_for(tuple(names), field)


@functools.lru_cache(1024)
def _columns_for(names: tuple[str, ...], field: str) -> list[str]:
    found = ([name for name in names if re.fullmatch(pattern, name)] for pattern in COLUMNS[field])
    return next(filter(None, found), [])


def has_column(names: Iterable[str], field: str) -> bool:
    return bool(columns_for(names, field))


def unused(names: Collection[str]) -> list[str]:
    used = {name for field in USED_FOR_QUESTIONS for name in columns_for(names, field)}
    return [name for name in names if name not in used]


def guessed(names: Collection[str]) -> dict[str, str]:
    """The fields that come from columns whose names could also mean something else."""
    found = ((field, columns_for(names, field)) for field in ("question", "answer"))
    return {
        field: own[0] for field, own in found if own and re.fullmatch(COLUMNS[field][-1], own[0])
    }


def chosen_columns(columns: Mapping[str, str]) -> dict[str, str]:
    """Checks the user's map from fields to headings, and spells these as rows do."""
    for field in columns.keys() - COLUMNS.keys():
        raise UserError(f"--columns has no field {field!r}. Choose from: {', '.join(COLUMNS)}.")
    return {field: column_name(str(heading)) for field, heading in columns.items()}


def renamed(cells: dict[str, Any], columns: Mapping[str, str]) -> dict[str, Any]:
    """With the chosen columns under their fields' names, and without their rivals."""
    rivals = "|".join(pattern for field in columns for pattern in COLUMNS[field])
    kept = (name for name in cells if name not in columns.values())
    return {name: cells[name] for name in kept if not re.fullmatch(rivals, name)} | {
        "answers" if name == "answers" and field == "answer" else field: cells[name]
        for field, name in columns.items()
        if name in cells
    }


def field_of(row: Row, field: str) -> str:
    if not (names := columns_for(row.cells, field)):
        return ""
    cells = [row.cells[name] for name in names]
    if not all(isinstance(cell, str) for cell in cells):
        raise row.error(f"{' and '.join(names)} must be one piece of text.")
    # A picture can be given both by its path and by its stem.
    if len(cells) > 1 and not set(cells) <= {max(cells, key=len), _stem(cells, field)}:
        raise row.error(
            f"{' and '.join(names)} could each be the {field}. Choose one, as in --columns "
            f"{field}={names[0]}."
        )
    return max(cells, key=len)


def _stem(cells: list[str], field: str) -> str | None:
    return PurePosixPath(max(cells, key=len)).stem if field == "image" else None


def image_of(row: Row) -> str:
    if not (image := field_of(row, "image")):
        raise row.error("no image is named. Give its file name in the column `image`.")
    return without_point(image)


def split_of(row: Row) -> str:
    name = field_of(row, "split")
    try:
        return split_named(name)
    except UserError as error:
        raise row.error(str(error)) from None


def list_in(row: Row, name: str) -> list[Any] | None:
    """The cell's items, if it is a list or the text that pandas writes for one."""
    cell = row.cells[name]
    if not (isinstance(cell, str) and cell.startswith("[") and cell.endswith("]")):
        return cell if isinstance(cell, list) else None
    try:
        if not re.search(r"""\S['"]\s+['"]""", cell):  # Python would join these strings
            return list(ast.literal_eval(cell))
    except ValueError, SyntaxError, TypeError:
        pass
    raise row.error(f'{cell} is not a list like ["red", "pink"].')


def check_characters(row: Row, *texts: str) -> None:
    if re.search("[\0\ud800-\udfff]", "".join(texts)):
        raise row.error("the text has a broken character. Save the file as UTF-8.")


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


@functools.lru_cache(1 << 16)
def spell_answer(answer: str) -> str:
    """One spelling for what spreadsheets and data frames write in several ways."""
    answer = tidy(answer).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    answer = re.sub(r"^([^.]+)\.$", r"\1", answer)  # a sentence's full stop, but not that of "u.s."
    return {"true": "yes", "false": "no"}.get(answer) or without_point(answer)
