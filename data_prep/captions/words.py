"""A caption as tidy sentences, and a parsed sentence as a tree of words that rules may mend."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from data_prep.captions.inflection import singular
from data_prep.captions.lexicon import NOUNS, SPELLINGS, TRAIT_OF

if TYPE_CHECKING:
    from spacy.tokens import Doc

MAX_WORDS = 60  # of a sentence; a longer one is a list of keywords or will be parsed wrongly
BREAK = re.compile(r"(?<=\w{3}[.!?])\s|[;|\N{BULLET}\N{EM DASH}]|:\s|\s(?:--|\N{EN DASH})\s")
# Advice, advertising and remarks speak to the reader, and not of the picture.
ADDRESS = re.compile(r"\b(?:i|we|your?)\b(?![-.])|^\s*(?:how|what|why|where)\b", re.IGNORECASE)


@dataclasses.dataclass(slots=True, eq=False)
class Word:
    index: int
    text: str
    lower: str
    space: str  # what follows it
    tag: str  # Penn Treebank's
    dep: str
    head: Word = dataclasses.field(init=False, repr=False)  # the root's is itself
    children: list[Word] = dataclasses.field(default_factory=list, repr=False)

    def child(self, *deps: str) -> Word | None:
        return next((child for child in self.children if child.dep in deps), None)

    def subtree(self) -> Iterator[Word]:
        yield self
        for child in self.children:
            yield from child.subtree()


def sentences_of(caption: str) -> Iterator[str]:
    """As the parser reads best: ending in a full stop, with capitals only on names."""
    caption = re.sub(r"</?(?:p|li|br|div|h\d)\b[^<>]*>", ";", caption)
    caption = re.sub(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]|https?://\S+|[#@]\w+", " ", caption)
    caption = caption.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").replace("&", " and ")
    caption = re.sub(r" +(?=[.,!?:](?: |$)|'s\b)|(?<=close) +(?=- up)|(?<=close -) ", "", caption)
    for sentence in BREAK.split(caption):
        parts = re.sub(r"[^\w\s,:'\"/.-]|_", " ", sentence).strip(" .,'\"-").split()
        if sentence.endswith("?") or not 0 < len(parts) <= MAX_WORDS or ADDRESS.search(sentence):
            continue
        shouted = 2 * sum(part[0].isupper() for part in parts) > len(parts)
        kept = (
            part if place and not shouted and not _is_common(part) else part.lower()
            for place, part in enumerate(parts)
        )
        yield " ".join(kept) + "."


def _is_common(part: str) -> bool:
    word = part.lower().rstrip(",")
    return word == part or singular(word) in NOUNS or SPELLINGS.get(word, word) in TRAIT_OF


def words_of(doc: Doc) -> list[Word]:
    words = [Word(t.i, t.text, t.lower_, t.whitespace_, t.tag_, t.dep_) for t in doc]
    for word, token in zip(words, doc, strict=True):
        word.head = words[token.head.i]
        if word.head is not word:
            word.head.children.append(word)
    return words


def text_of(words: Sequence[Word]) -> str:
    return "".join(word.text + word.space for word in words).strip()
