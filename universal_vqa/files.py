"""Writing files and folders so that a killed job never leaves one that looks complete."""

import contextlib
import itertools
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, AnyStr

import filelock

from universal_vqa.errors import UserError

MAX_LINE = 1 << 24  # characters; the longest real line, an image with 100 boxes, has a million
FORMULA_STARTS = ("=", "+", "-", "@")


def local_path(given: str | os.PathLike, flag: str) -> Path:
    if re.match(r"\w\w+:/", str(given)):  # it would become a folder on a disk that can vanish
        raise UserError(f"{flag} cannot be a URL. Give a folder on a mounted file system.")
    return Path(given).expanduser()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary name, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Like `replacing`, for a folder that must be absent or empty."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path} already exists and is not an empty folder. Choose another.")
    with replacing(path.resolve()) as partial:
        partial.mkdir()
        yield partial


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", "utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(
            f"{path} is not valid JSON ({error}). Restore it from a copy, or delete it and repeat "
            "the command that made it."
        ) from error


def inert(text: str) -> str:
    """What a spreadsheet will not run as a formula."""
    is_formula = text.lstrip().startswith(FORMULA_STARTS) and not re.fullmatch(r"-[\d.]+", text)
    return f"'{text}" if is_formula else text


def restored(cell: str) -> str:
    """The text that `inert` made this from."""
    return cell[1:] if cell.startswith("'") and inert(cell[1:]) == cell else cell


def limited_lines[AnyStr: (bytes, str)](file: IO[AnyStr], name: object) -> Iterator[AnyStr]:
    """Refuses a file without line breaks before it fills the memory."""
    for number in itertools.count(1):
        if not (line := file.readline(MAX_LINE + 1)):
            return
        if len(line) > MAX_LINE:
            raise UserError(
                f"{name}, line {number} passes the limit of {MAX_LINE:,} characters. "
                "Give a file with one record on each line."
            )
        yield line


class NewerFormatError(UserError):
    """Stored data comes from a later release."""


def check_format(found: int, known: int, what: object) -> None:
    if found > known:
        raise NewerFormatError(
            f"{what} has format version {found}, and this release reads up to version {known}. "
            "Upgrade universal_vqa."
        )


@contextlib.contextmanager
def sole_writer(folder: Path, name: str = ".lock") -> Iterator[None]:
    """Refuses a second writer. The system releases the lock however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / name).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another process is writing to {folder}. Wait for it to end. On a file system without "
            f"locks a killed job can leave {folder / name} behind; if none is running, delete it."
        ) from None
    with lock:
        yield
