"""The files of a release, wherever the user keeps them: in a folder, a zip or a folder of zips."""

import codecs
import contextlib
import hashlib
import io
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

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

    def content(self) -> memoryview:
        """The bytes after any byte-order mark."""
        buffer = io.BytesIO()
        with self.open() as file:
            shutil.copyfileobj(file, buffer, 1 << 20)  # a zip's `read` would hold two copies
        data = buffer.getbuffer()
        return data[len(codecs.BOM_UTF8) :] if data[:3] == codecs.BOM_UTF8 else data

    def read(self, shape: Any) -> Any:
        """The JSON, as the type `shape`. Fields that it does not name are skipped unparsed."""
        try:
            return msgspec.json.decode(self.content(), type=shape)
        except msgspec.ValidationError as error:
            raise UserError(
                f"{self} is not in the expected layout: {error}. Check the dataset's name."
            ) from error
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{self} is cut short or is not JSON in UTF-8: {error}. Download or save it again."
            ) from error

    def records[Value](self, key: str, shape: type[Value]) -> Iterator[Value]:
        """The list under `key`, or a bare list, parsed one record at a time."""
        whole = self.read(list[msgspec.Raw] | msgspec.defstruct("File", [(key, list[msgspec.Raw])]))
        unparsed = whole if isinstance(whole, list) else getattr(whole, key)
        return (record for _, record in self._parse(enumerate(emptying(unparsed), 1), shape))

    def entries[Value](self, shape: type[Value]) -> Iterator[tuple[str, Value]]:
        """The keys and records of a file that is one object."""
        return self._parse(self.read(dict[str, msgspec.Raw]).items(), shape)

    def _parse[Value](
        self, unparsed: Iterable[tuple[Any, msgspec.Raw]], shape: type[Value]
    ) -> Iterator[tuple[Any, Value]]:
        decode = msgspec.json.Decoder(shape).decode
        for place, text in unparsed:
            try:
                record = decode(text)
            except ValueError as error:
                raise _malformed(self, place, error) from error
            yield place, record

    def digest(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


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

    def files(self) -> list[File]:
        return [*self._loose, *self._zipped]

    def has(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, file.name) for file in self.files())

    def require(self, pattern: str, example: str) -> dict[str, File]:
        if not (found := self.find(pattern)):
            raise MissingFilesError(self, example)
        return found

    def companion(self, given: Path | None, pattern: str) -> File | None:
        """The file that the user names, else the one in the source or right beside it."""
        if given:
            return File(given)
        beside = [File(path) for path in self.path.parent.glob("*")]
        return next(iter((self.find(pattern) or _matching(beside, pattern)).values()), None)


class MissingFilesError(UserError):
    def __init__(self, source: Source, example: str):
        super().__init__(
            f"{source.path} has no file like {example}. Check the dataset's name and --source."
        )
        self.source = source


@contextlib.contextmanager
def naming_record(file: File, position: int) -> Iterator[None]:
    """Turns a reader's stumble over a malformed record into a message that locates it."""
    try:
        yield
    except KeyError as error:
        raise _malformed(file, position + 1, f"missing or unknown {error}") from error
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise _malformed(file, position + 1, error) from error


def emptying[Value](records: list[Value]) -> Iterator[Value]:
    """Frees each record once it is read."""
    records.reverse()
    while records:
        yield records.pop()


def _malformed(file: File, place: object, cause: object) -> UserError:
    return UserError(f"{file}, record {place} is malformed: {cause}. Correct or remove it.")


def _walk(folder: Path) -> Iterator[Path]:
    """Skips pictures, of which a release can have a hundred thousand."""
    for parent, _, names in os.walk(folder, followlinks=True):
        kept = (name for name in names if not name.endswith((".jpg", ".png")) and name[0] != ".")
        yield from (Path(parent, name) for name in kept)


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
        if re.search(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)", name):
            raise UserError(f"{path} has a path outside its folder, {name}. Use the official zip.")
    return [File(path, name) for name in names if not name.endswith((".jpg", ".png", "/"))]


def _matching(files: list[File], pattern: str) -> dict[str, File]:
    found: dict[str, File] = {}
    for file in sorted(files):
        # Beside each file of a zip or a shared disk, macOS can leave a `._NAME`.
        if (match := re.fullmatch(pattern, file.name)) and not file.name.startswith("."):
            key = match[1 if match.re.groups else 0]
            if found.setdefault(key, file) != file:
                raise UserError(f"Both {found[key]} and {file} fit. Give a --source with only one.")
    return found
