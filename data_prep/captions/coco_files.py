"""COCO's caption files, read as a stream."""

import codecs
import contextlib
import re
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ijson

from data_prep.datasets.coco import CocoRelease, names_coco
from data_prep.datasets.rows import Row
from data_prep.datasets.split_names import split_in
from data_prep.source import File
from universal_vqa.errors import UserError

COCO_FILE = r"captions_.*\.json"
REJECTIONS = ("is_rejected", "is_precanned")  # VizWiz's marks on spam and on stock sentences


def is_coco(file: Path) -> bool:
    if file.suffix.lower() != ".json":
        return False
    with contextlib.suppress(UserError):  # the table reader says on which line JSON is broken
        return all(next(_items(File(file), key), None) for key in ("images", "annotations"))
    return False


def _is_official(file: File) -> bool:
    """Anybody's file can have COCO's layout and numbers, so it must name COCO itself."""
    first: dict[str, Any] = next(_items(file, "images"), {})
    prefix = f"COCO_{file.name.removeprefix('captions_').removesuffix('.json')}_"
    return names_coco(first) or first.get("file_name", "").startswith(prefix)


def _items(file: File, key: str) -> Iterator[Any]:
    with file.open() as stream:
        stream.seek(3 if stream.read(3) == codecs.BOM_UTF8 else 0)
        try:
            yield from ijson.items(stream, f"{key}.item")
        except ijson.JSONError, UnicodeError:
            raise UserError(f"{file} is cut short or is not JSON in UTF-8.") from None


def coco_rows(files: Sequence[File]) -> Iterator[Row]:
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


def _coco_file(file: File, index: sqlite3.Connection) -> Iterator[Row]:
    source, origin = str(file), {"cocoid": True} if _is_official(file) else {}
    shared = origin | {"split": split_in(file.name)}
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
        if not isinstance(text := annotation["caption"] or "", str):
            raise TypeError(f"the caption of annotation {number} is not text")
        if name := found[0]:
            cells = {"image": name, "caption": text} | {k: annotation.get(k) for k in REJECTIONS}
            yield Row(file.path / file.member, f"annotation {number}", cells | shared)
