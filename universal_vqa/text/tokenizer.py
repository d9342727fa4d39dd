"""Text to tokens."""

import unicodedata
from collections.abc import Callable
from typing import NamedTuple

PADDING, UNKNOWN = "<padding>", "<unknown>"


class Tokenizer(NamedTuple):
    name: str  # a change of behaviour needs a new one: caches and runs refer to it
    split: Callable[[str], list[str]]


def split_words(text: str) -> list[str]:
    """The rule of the published VQA models, which leaves other punctuation attached."""
    text = (
        unicodedata.normalize("NFKC", text).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    )
    return text.replace(",", "").replace("?", "").replace("'s", " 's").split()


WORDS = Tokenizer("words", split_words)
