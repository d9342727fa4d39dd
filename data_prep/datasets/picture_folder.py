"""A user's own pictures, keyed by name and content: a file that changes is another image."""

import collections
import functools
import hashlib
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from data_prep.source import File
from universal_vqa.errors import UserError

COLLECTION_PREFIX = "pictures-"
PICTURE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}


def pictures_under(folder: Path) -> Iterator[Path]:
    """Follows links, and passes over hidden files such as the `._name.jpg` that macOS leaves."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if path.suffix.lower() in PICTURE_SUFFIXES)


class PictureFolder:
    def __init__(self, folder: Path):
        self.folder = folder.resolve()
        self.key = functools.cache(self._key)
        self._by_ending = functools.cache(self._index)

    @property
    def collection(self) -> str:
        """One for each folder, so that a growing dataset keeps the features that it has."""
        return COLLECTION_PREFIX + hashlib.sha256(bytes(self.folder)).hexdigest()[:16]

    def _key(self, name: str) -> str:
        """PATH@DIGEST, for a picture as a table names it."""
        paths = self.candidates(name)
        if not paths:
            raise UserError(
                f"there is no picture {name!r} in {self.folder}. Correct the name, or give the "
                "pictures' folder with --images."
            )
        if len(paths) > 1:
            raise UserError(f"{name!r} could be {paths[0]} or {paths[1]}. Write its whole path.")
        place = Path(os.path.relpath(paths[0], self.folder)).as_posix()
        return f"{unicodedata.normalize('NFC', place)}@{_digest(paths[0])}"

    def locate(self, keys: Iterable[str]) -> dict[str, Path]:
        """The files of those `keys` that are here, even if they have moved within the folder."""

        @functools.cache
        def by_digest(name: str) -> dict[str, Path]:
            return {_digest(path): path for path in reversed(self.candidates(name))}

        found = {}
        for key in keys:
            name, _, digest = key.rpartition("@")
            if digest in (here := by_digest(name) or by_digest(PurePosixPath(name).name)):
                found[key] = here[digest]
            elif here:
                raise UserError(
                    f"{min(here.values())} has changed since it was prepared. Run `uvqa prepare` "
                    "again."
                )
        return found

    def candidates(self, name: str) -> list[Path]:
        """The files that a table could mean by `name`."""
        name = name.replace("\\", "/")
        if os.path.isfile(self.folder / name):  # noqa: PTH113 (pathlib's raises on a long name)
            return [self.folder / name]
        parts = PurePosixPath(_folded(name)).parts or ("",)
        return self._by_ending(len(parts)).get(parts, [])

    def _index(self, length: int) -> dict[tuple[str, ...], list[Path]]:
        """The pictures by the last `length` parts of their paths, with and without the suffix."""
        index = collections.defaultdict(list)
        for path in self._pictures:
            parents = tuple(map(_folded, path.parts[-length:-1]))
            for name in (path.name, path.stem):
                index[*parents, _folded(name)].append(path)
        return index

    @functools.cached_property
    def _pictures(self) -> list[Path]:
        return list(pictures_under(self.folder))


def content_of(key: str) -> str:
    """The part of a key that copies of one picture share."""
    return key.rpartition("@")[2]


def stem_of(key: str) -> str:
    return PurePosixPath(key.rpartition("@")[0]).stem


def _digest(path: Path) -> str:
    return File(path).digest()[:16]


def _folded(name: str) -> str:
    """Tables written on Windows ignore case, and macOS stores accents as separate characters."""
    return unicodedata.normalize("NFC", name).casefold()
