"""A user's own pictures, keyed by name and content: a file that changes is another image."""

import collections
import functools
import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from data_prep.datasets.split_names import split_in
from data_prep.source import File
from universal_vqa.data.catalog import OWN_COLLECTION
from universal_vqa.errors import UserError

PICTURE_SUFFIXES = {
    *(".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".avif", ".heic", ".heif"),
}
COCO_STEM = re.compile(r"(?:COCO_\w+_)?([0-9]{12})")  # of the 2014 and 2017 releases
ELSEWHERE = re.compile(r"[A-Za-z]+:/|/")  # starts an address, or a path on another machine


def pictures_under(folder: Path) -> Iterator[Path]:
    """Follows links, and passes over hidden files such as the `._name.jpg` that macOS leaves."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if path.suffix.lower() in PICTURE_SUFFIXES)


def holds(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name)  # noqa: PTH113 (pathlib's raises on a long name)


class PictureFolder:
    def __init__(self, folder: Path):
        self.folder = folder.resolve()
        self.key = functools.cache(self._key)
        self._by_ending = functools.cache(self._index)

    @property
    def collection(self) -> str:
        """One for each folder, so that a growing dataset keeps the features that it has."""
        return OWN_COLLECTION + short_digest(bytes(self.folder))

    def find(self, name: str, split: str = "") -> Path:
        """The picture that a table means. Each split can have its own 0.jpg, in its own folder."""
        paths = self.candidates(name)
        if split and len(paths) > 1:
            paths = [path for path in paths if split_in(path.parent.name) == split] or paths
        if not paths:
            raise UserError(
                f"there is no picture {name!r} in {self.folder}. Correct the name, or give the "
                "pictures' folder with --images."
            )
        if len(paths) > 1:
            raise UserError(f"{name!r} could be {paths[0]} or {paths[1]}. Write its whole path.")
        return paths[0]

    def _key(self, name: str, split: str = "") -> str:
        """PATH@DIGEST, for a picture as a table names it."""
        path = self.find(name, split)
        place = Path(os.path.relpath(path, self.folder)).as_posix()
        return f"{unicodedata.normalize('NFC', place)}@{_digest(path)}"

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
        if holds(self.folder, name):
            return [self.folder / name]
        if "://" in name:
            name = unquote(re.split("[?#]", name)[0])
        parts = PurePosixPath(_folded(name)).parts or ("",)
        if not ELSEWHERE.match(name):
            return self._by_ending(len(parts)).get(parts) or self._by_coco_number.get(name, [])
        # As little of the path as tells pictures apart, but its folder too if that is here.
        found: list[Path] = []
        for length in range(2 if parts[-2:-1] in self._folders else 1, len(parts) + 1):
            if len(found := self._by_ending(length).get(parts[-length:], found)) < 2:
                break
        return found

    def _index(self, length: int) -> dict[tuple[str, ...], list[Path]]:
        """The pictures by the last `length` parts of their paths, with and without the suffix."""
        index = collections.defaultdict(list)
        for path in self.files:
            parents = tuple(map(_folded, path.parts[-length:-1]))
            for name in (path.name, path.stem):
                index[*parents, _folded(name)].append(path)
        return index

    @functools.cached_property
    def _by_coco_number(self) -> dict[str, list[Path]]:
        index = collections.defaultdict(list)
        for path in self.files:
            if match := COCO_STEM.fullmatch(path.stem):
                index[str(int(match[1]))].append(path)
        return index

    @functools.cached_property
    def _folders(self) -> set[tuple[str, ...]]:
        return {(_folded(path.parent.name),) for path in self.files}

    @functools.cached_property
    def files(self) -> list[Path]:
        return list(pictures_under(self.folder))


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _digest(path: Path) -> str:
    return File(path).digest()[:16]


def _folded(name: str) -> str:
    """Tables written on Windows ignore case, and macOS stores accents as separate characters."""
    return unicodedata.normalize("NFC", name).casefold()
