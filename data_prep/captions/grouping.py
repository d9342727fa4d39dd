"""Bringing each image's captions together, on disk, so that memory does not grow with them."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from data_prep.captions.reading import read_captions
from data_prep.captions.records import Caption
from universal_vqa.errors import UserError

# A chunk has its own seed and its own stock of adversarial words, so the output is the same on
# any number of cores.
CAPTIONS_PER_CHUNK = 1000
MAX_CHARACTERS = 2000  # of a caption; the rest is not read

Chunk = list[list[Caption]]  # each image's captions


@contextlib.contextmanager
def grouped(
    path: Path, captions: Iterable[Caption] | None = None
) -> Iterator[tuple[int, Iterator[Chunk]]]:
    """The number of captions, and chunks of whole images in the order of their first rows.

    The captions are those at `path`, unless they are given.
    """
    entries = _entries(read_captions(path) if captions is None else captions)
    with contextlib.closing(sqlite3.connect("")) as store:  # a temporary file
        store.execute("CREATE TABLE captions (image, split, record)")
        store.executemany("INSERT INTO captions VALUES (?, ?, ?)", entries)
        store.execute("CREATE INDEX by_image ON captions (image)")
        (count,) = store.execute("SELECT count(*) FROM captions").fetchone()
        if not count:
            raise UserError(f"{path} has no captions. They go in a column named `caption`.")
        for image, one, other in store.execute(
            "SELECT image, min(split) AS a, max(split) AS b FROM captions GROUP BY 1 HAVING a != b"
        ):
            image = image.rpartition("@")[0] or image
            raise UserError(f"{path} puts {image} in both {one!r} and {other!r}. Choose one split.")
        yield count, _chunks(_images(store), count)


def _entries(captions: Iterable[Caption]) -> Iterator[tuple[str, str, bytes]]:
    for caption in captions:
        if len(text := caption.text) > MAX_CHARACTERS:
            text = text[:MAX_CHARACTERS].rsplit(" ", 1)[0]
        yield caption.image, caption.split, msgspec.json.encode(caption._replace(text=text))


def _images(store: sqlite3.Connection) -> Iterator[list[Caption]]:
    records = store.execute(
        "SELECT record FROM captions JOIN (SELECT image, min(rowid) AS first FROM captions "
        "GROUP BY image) USING (image) ORDER BY first, captions.rowid"
    )
    decode = msgspec.json.Decoder(Caption).decode
    for _, captions in itertools.groupby((decode(r) for (r,) in records), lambda c: c.image):
        yield list(captions)


def _chunks(images: Iterator[list[Caption]], count: int) -> Iterator[Chunk]:
    """Of about equal size, since a small last chunk would have few words to exchange."""
    chunks = max(1, round(count / CAPTIONS_PER_CHUNK))
    before = 0

    def number(captions: list[Caption]) -> int:
        nonlocal before
        before += len(captions)
        return (before - len(captions)) * chunks // count

    return (list(chunk) for _, chunk in itertools.groupby(images, number))
