"""COCO's caption files, read as a stream."""

import codecs
import contextlib
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import ijson

from data_prep.captions.records import Caption
from data_prep.datasets import columns
from data_prep.datasets.coco import CocoRelease
from data_prep.source import File
from universal_vqa.errors import UserError

COCO_FILE = r"captions_.*\.json"


def is_coco(file: Path) -> bool:
    if file.suffix.lower() != ".json":
        return False
    with contextlib.suppress(UserError):  # the table reader says on which line JSON is broken
        return all(next(_items(File(file), key), None) for key in ("images", "annotations"))
    return False


def is_official(file: File) -> bool:
    """Anybody's file can have COCO's layout and numbers, so it must name COCO itself."""
    first = next(_items(file, "images"), None)
    if not isinstance(first, dict):
        return False
    prefix = f"COCO_{file.name.removeprefix('captions_').removesuffix('.json')}_"
    return names_coco(first) or str(first.get("file_name")).startswith(prefix)


def names_coco(record: Mapping[str, Any]) -> bool:
    has_address = re.search(r"(cocodataset|mscoco)\.org/", str(record.get("coco_url")))
    return bool(has_address or record.get("coco_id") or record.get("cocoid"))


def _items(file: File, key: str) -> Iterator[Any]:
    with file.open() as stream:
        stream.seek(3 if stream.read(3) == codecs.BOM_UTF8 else 0)
        try:
            yield from ijson.items(stream, f"{key}.item")
        except (ijson.JSONError, UnicodeError):
            raise UserError(f"{file} is cut short or is not JSON in UTF-8.") from None


def coco_captions(files: Sequence[File]) -> Iterator[Caption]:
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
