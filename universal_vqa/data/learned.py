"""What a run and its parents learned from, as eight-byte digests of pictures and questions.

Runs store these, so the way that they are computed must never change.
"""

import hashlib
from collections.abc import Iterable

import msgspec
import numpy as np
from jaxtyping import Bool, UInt64

from universal_vqa.data.catalog import Dataset, scope_of
from universal_vqa.data.question import content_of
from universal_vqa.data.table import Table, load_table
from universal_vqa.text.tokenizer import WORDS

Digests = UInt64[np.ndarray, " N"]
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Learned(msgspec.Struct):
    pictures: dict[str, bytes] = {}  # by collection
    questions: bytes = b""
    complete: bool = True  # false if some of what it learned from is no longer known

    def add_pictures(self, collection: str, digests: Digests) -> None:
        self.pictures[collection] = _joined(self.pictures.get(collection, b""), digests)

    @property
    def all_pictures(self) -> Digests:
        return unpacked(b"".join(self.pictures.values()))

    def add(self, dataset: Dataset, split: str, chosen: Bool[np.ndarray, " Q"]) -> None:
        table = load_table(dataset, split, WORDS)
        pictures = picture_digests(dataset.collection, table.images.names)
        self.add_pictures(dataset.collection, pictures[table.images.codes[chosen]])
        self.questions = _joined(self.questions, question_digests(dataset, table, pictures)[chosen])


def packed(digests: Digests) -> bytes:
    return np.unique(digests).astype("<u8").tobytes()


def unpacked(stored: bytes) -> Digests:
    return np.frombuffer(stored, "<u8")


def picture_digests(collection: str, images: Iterable[str]) -> Digests:
    scope = scope_of(collection)
    return _digests(f"{scope}/{content_of(image)}" for image in images)


def split_digests(dataset: Dataset, split: str) -> Digests:
    """Of each question's picture."""
    images = load_table(dataset, split, WORDS).images
    return picture_digests(dataset.collection, images.names)[images.codes]


def question_digests(dataset: Dataset, table: Table, pictures: Digests) -> Digests:
    """Of each question's picture and words. `pictures` has one for each of the table's images."""
    words, digests = table.words, pictures[table.images.codes]
    # A synthetic question that reads like a person's did not bring its answer.
    digests += np.uint64(dataset.kind == "captions")
    codes, starts = _digests(words.names), np.cumsum(words.lengths) - words.lengths
    rows = np.arange(len(digests))
    for place in range(words.lengths.max()):
        rows = rows[words.lengths[rows] > place]
        digests[rows] = digests[rows] * MULTIPLIER + codes[words.codes[starts[rows] + place]]
    return digests


def _digests(texts: Iterable[str]) -> Digests:
    each = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return unpacked(b"".join(each))


def _joined(stored: bytes, digests: Digests) -> bytes:
    return packed(np.concatenate([unpacked(stored), digests]))
