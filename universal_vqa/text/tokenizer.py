"""Text to tokens."""

import functools
import hashlib
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from universal_vqa.errors import UserError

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


def load_pieces(checkpoint: str) -> list[str]:
    """The WordPiece vocabulary of a BERT checkpoint, by its name on the hub or its folder."""
    from transformers import BertTokenizer

    try:
        tokenizer = BertTokenizer.from_pretrained(checkpoint)
    except (OSError, ValueError) as error:
        raise UserError(f"Could not load the word pieces of {checkpoint}: {error}") from error
    ids = tokenizer.get_vocab()
    if not any(piece.startswith("##") for piece in ids):
        raise UserError(f"{checkpoint} has no WordPiece vocabulary. Name a BERT checkpoint.")
    return sorted(ids, key=ids.__getitem__)


def tokenizer_for(pieces: Sequence[str]) -> Tokenizer:
    """Uncased WordPiece over `pieces`, or whole words if there are none."""
    if not pieces:
        return WORDS
    from transformers import BertTokenizer

    bert = BertTokenizer({piece: i for i, piece in enumerate(pieces)}, split_special_tokens=True)
    cut = functools.lru_cache(maxsize=1 << 17)(bert.tokenize)  # no piece spans a space
    digest = hashlib.sha256("\n".join(pieces).encode()).hexdigest()[:16]
    return Tokenizer(f"pieces-{digest}", lambda text: [p for w in text.split() for p in cut(w)])
