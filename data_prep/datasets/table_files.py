"""Which files of a user's folder hold the table, and which split each is."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from data_prep.datasets.picture_folder import PICTURE_SUFFIXES
from data_prep.datasets.rows import JSON_SUFFIXES, WORKBOOK_SUFFIXES
from data_prep.datasets.split_names import SPLIT_NAMES, split_in
from universal_vqa.errors import UserError, first_few

logger = logging.getLogger(__name__)

# Of several tables that are not named after splits, only those of the earliest kind count: a CSV
# often lies beside the workbook that it was saved from.
KINDS = [(".csv", ".tsv", *JSON_SUFFIXES), (".parquet", *WORKBOOK_SUFFIXES), (".txt", ".token")]
SUFFIXES = [suffix for kind in KINDS for suffix in kind]
NOT_TABLES = re.compile(r"(?i)(\.|~\$|readme|licen[cs]e|dataset_infos?\.json)")
FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet or xlsx"
OWN_CODE = "pass its records to `prepare_records` in Python (see docs/datasets.md)"


def table_files(path: Path) -> dict[Path, str]:
    """Each file with the split that its name gives it, or ""."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a table, or the folder that holds it.")
    if path.is_file():
        if path.suffix.lower() not in SUFFIXES:
            raise UserError(f"{path} is not named as {FORMATS}. Save it as one, or {OWN_CODE}.")
        # Hugging Face's image folders name the split by the folder alone.
        is_metadata = path.stem == "metadata"
        return {
            path: _split_of(Path(path.resolve().parent.name, "_") if is_metadata else path.name)
        }
    if not (found := tables_under(path)):
        raise UserError(f"{path} has no table. Give one as {FORMATS}, or {OWN_CODE}.")
    tables = [file for file in found if not _annotates(file, found)]
    splits = {file: _split_of(file.relative_to(path)) for file in tables}
    chosen = [file for file in tables if splits[file]]
    if len(chosen) < 2 or not _are_one_table(chosen, splits):
        by_kind = ([file for file in tables if file.suffix.lower() in kind] for kind in KINDS)
        chosen = next(filter(None, by_kind))
    if not _are_one_table(chosen, splits):
        raise UserError(
            f"{path} has {_listed(chosen, path)}. Give one table, or a folder with one for each "
            f"split. If they must be joined, {OWN_CODE}."
        )
    if unread := [file for file in tables if file not in chosen]:
        logger.warning(f"Reading {_listed(chosen, path)}, and not {_listed(unread, path)}.")
    return {file: splits[file] for file in chosen}


def tables_under(folder: Path) -> list[Path]:
    """The folder's own, or else those below it."""
    levels = _tables_by_folder(folder)
    return next(levels, []) or [file for files in levels for file in files]


def annotations_of(file: Path) -> Path | None:
    """The file beside VQA's file of questions that holds their answers."""
    if "question" not in file.name.lower() or file.suffix.lower() not in JSON_SUFFIXES:
        return None
    beside = [other for other in file.parent.iterdir() if _annotates(other, [file])]
    return beside[0] if len(beside) == 1 else None


def _annotates(file: Path, others: Sequence[Path]) -> bool:
    return bool(
        re.fullmatch(r"(?i)\w.*annotations.*\.json|annotations.*\.json", file.name)
    ) and any(
        other != file
        and "question" in other.name.lower()
        and (other.parent, split_in(other.name)) == (file.parent, split_in(file.name))
        for other in others
    )


def _tables_by_folder(folder: Path) -> Iterator[list[Path]]:
    """A file that has a picture's name is about that picture, and is no table."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = [Path(parent, name) for name in sorted(names) if not NOT_TABLES.match(name)]
        pictures = {path.stem for path in paths if path.suffix.lower() in PICTURE_SUFFIXES}
        yield [p for p in paths if p.suffix.lower() in SUFFIXES and p.stem not in pictures]


def _split_of(file: Path | str) -> str:
    *folders, name = Path(file).parts
    by_folder = (SPLIT_NAMES.get(folder.lower().rstrip("0123456789")) for folder in folders)
    return split_in(name) or next(filter(None, by_folder), "")


def _are_one_table(files: Sequence[Path], splits: dict[Path, str]) -> bool:
    """Whether each split has one file, or shards that are numbered as in 00001-of-00004."""
    names = {
        (splits[file], file.parent if re.search(r"\d-of-\d|^\d+\.parquet", file.name) else file)
        for file in files
    }
    different = {split for split, _ in names}
    return len(names) == len(different) and (len(names) == 1 or all(different))


def _listed(files: Sequence[Path], folder: Path) -> str:
    return first_few([str(file.relative_to(folder)) for file in files], 6)
