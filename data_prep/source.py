"""The files of a release, wherever the user keeps them: in a folder, a zip or a folder of zips."""

import codecs
import contextlib
import hashlib
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import ijson

from universal_vqa.errors import UserError


class File(NamedTuple):
    path: Path
    member: str = ""  # within the zip at `path`

    def __str__(self) -> str:
        return str(self.path / self.member)

    @property
    def name(self) -> str:
        return (self.path / self.member).name

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if not self.member:
            with self.path.open("rb") as file:
                yield file
            return
        with _open_zip(self.path) as archive, archive.open(self.member) as file:
            yield file

    def items(self, prefix: str) -> Iterator[Any]:
        """Streams the JSON values at an `ijson` prefix, such as `questions.item`."""
        with self.open_json() as file:
            yield from ijson.items(file, prefix, use_float=True)

    @contextlib.contextmanager
    def open_json(self) -> Iterator[Any]:
        """The bytes after any byte-order mark, for `ijson`, whose errors come to name the file."""
        try:
            with self.open() as file:
                yield codecs.EncodedFile(file, "utf-8", "utf-8-sig")
        except (ijson.JSONError, UnicodeError) as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"{self} is cut short or is not JSON in UTF-8: {cause}") from error

    def digest(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[arg-type]


class Source:
    def __init__(self, path: Path):
        if not path.exists():
            raise UserError(f"{path} does not exist. Give the release's folder or zip file.")
        self.path = path.resolve()
        loose = [self.path] if path.is_file() else list(_walk(self.path))
        archives = [file for file in loose if file.suffix.lower() == ".zip"]
        self._loose = [File(file) for file in loose]
        self._zipped = [member for archive in archives for member in _members(archive)]

    def find(self, pattern: str) -> dict[str, File]:
        """The files whose names match, keyed by the pattern's first group, or else by name.

        An unpacked file is preferred to its copy in a zip.
        """
        return _matching(self._zipped, pattern) | _matching(self._loose, pattern)

    def require(self, pattern: str, example: str) -> dict[str, File]:
        if not (found := self.find(pattern)):
            raise UserError(
                f"{self.path} has no file like {example}. Check the dataset's name and --source."
            )
        return found


@contextlib.contextmanager
def naming_record(file: File, position: int) -> Iterator[None]:
    """Turns a reader's stumble over a malformed record into a message that locates it."""
    try:
        yield
    except KeyError as error:
        raise UserError(f"{file}, record {position + 1}: missing or unknown {error}.") from error
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise UserError(f"{file}, record {position + 1} is malformed: {error}") from error


def _walk(folder: Path) -> Iterator[Path]:
    """Skips pictures, of which a release can have a hundred thousand."""
    for parent, _, names in os.walk(folder, followlinks=True):
        yield from (Path(parent, name) for name in names if not name.endswith((".jpg", ".png")))


@contextlib.contextmanager
def _open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Download it again.") from error


def _members(path: Path) -> list[File]:
    with _open_zip(path) as archive:
        names = archive.namelist()
    for name in names:
        if name.startswith("/") or (".." in name and ".." in PurePosixPath(name).parts):
            raise UserError(f"{path} has a path outside its folder, {name}. Use the official zip.")
    return [File(path, name) for name in names if not name.endswith((".jpg", ".png", "/"))]


def _matching(files: list[File], pattern: str) -> dict[str, File]:
    found: dict[str, File] = {}
    for file in sorted(files):
        if match := re.fullmatch(pattern, file.name):
            key = match[1 if match.re.groups else 0]
            if found.setdefault(key, file) != file:
                raise UserError(f"Both {found[key]} and {file} fit. Give a --source with only one.")
    return found
