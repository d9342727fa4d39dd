"""What synthesis reads, and what it writes."""

from collections.abc import Sequence
from typing import NamedTuple

TYPES = ("yes/no", "object", "number", "color", "location", "setting", "choice", "phrase")
METHODS = ("template", "rule", "paraphrase", "back_translation", "qasrl")


class Caption(NamedTuple):
    image: str  # the picture's file name, as the source gives it
    text: str
    objects: Sequence[str] = ()  # object words, if the source has them
    split: str = ""


class Asked(NamedTuple):
    caption: Caption
    question: str
    answer: str
    type: str


class Pair(NamedTuple):
    """One line of the JSONL file."""

    image: str
    question: str
    answer: str
    type: str  # one of TYPES
    method: str  # one of METHODS
    caption: str
    objects: Sequence[str] = ()  # those of all the image's captions: singular, sorted
    split: str = ""
