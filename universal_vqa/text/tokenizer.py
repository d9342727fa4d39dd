"""Text to tokens."""

import functools
import hashlib
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tokenizers
from tokenizers import Regex, models, normalizers, pre_tokenizers

from universal_vqa.errors import UserError

PADDING, UNKNOWN = "<padding>", "<unknown>"
# Scripts that put no spaces between words give a token for each letter, with its marks.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*"
SPLITTER = pre_tokenizers.Sequence(
    [
        pre_tokenizers.Split(Regex(r"\p{Terminal_Punctuation}"), "removed"),
        pre_tokenizers.BertPreTokenizer(),
        pre_tokenizers.Split(Regex(UNSPACED), "isolated"),
    ]
)


class Tokenizer(NamedTuple):
    name: str  # a change of behaviour needs a new one: caches and runs refer to it
    split: Callable[[str], list[str]]


def split_words(text: str) -> list[str]:
    """The rule of the published VQA models, which leaves other punctuation attached."""
    return _folded(text).replace(",", "").replace("?", "").replace("'s", " 's").split()


def split_any_script(text: str) -> list[str]:
    """For users' text. What ends a sentence or clause is dropped, and other signs are tokens."""
    return [token for run in _folded(text).split() for token in _split_run(run)]


@functools.lru_cache(maxsize=1 << 17)
def _split_run(run: str) -> list[str]:
    valid = run.encode(errors="replace").decode()  # a command line can hold lone surrogates
    return [token for token, _ in SPLITTER.pre_tokenize_str(valid)]


def _folded(text: str) -> str:
    lower = unicodedata.normalize("NFKC", text).lower()
    return lower.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


WORDS, ANY_SCRIPT = Tokenizer("words", split_words), Tokenizer("any_script", split_any_script)
WORD_RULES = {tokenizer.name: tokenizer for tokenizer in (WORDS, ANY_SCRIPT)}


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


def tokenizer_for(pieces: Sequence[str], word_rule: str = WORDS.name) -> Tokenizer:
    """Uncased WordPiece over `pieces`, or whole words if there are none."""
    if not pieces:
        return WORD_RULES[word_rule]
    # What transformers' BertTokenizer consists of, without its seconds of importing.
    bert = tokenizers.Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}))
    bert.normalizer = normalizers.BertNormalizer(lowercase=True)
    bert.pre_tokenizer = pre_tokenizers.BertPreTokenizer()

    @functools.lru_cache(maxsize=1 << 17)  # no piece spans a space
    def cut(word: str) -> list[str]:
        return bert.encode(word.encode(errors="replace").decode()).tokens

    digest = hashlib.sha256("\n".join(pieces).encode()).hexdigest()[:16]
    return Tokenizer(f"uncased-{digest}", lambda text: [p for w in text.split() for p in cut(w)])
