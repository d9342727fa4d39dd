"""Whether a rewritten question still asks the same thing.

Stock T5 drifts ("cat" comes back from French as "hat"), and a wrong label does more harm than a
lost one. So a rewrite may change only how a question is framed. The rest must keep its order.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from spacy.tokens import Doc, Token

from universal_vqa.scoring.vqa_text import DIGITS

_PICTURE = "(?:the|this|that|a) (?:picture|photo|photograph|image)"
# How a question can begin, and what it then asks for. The first that matches counts.
OPENINGS = {
    r"how many|what is the (?:count|number|total number) of": "number",
    r"(?:what|which) colou?r|what (?:is|are) the colou?rs? of": "color",
    r"what": "what",
    r"who": "who",
    r"where": "where",
    r"is it (?:true|correct|right) that": "whether a claim holds",
    rf"(?:can|do) you see|does {_PICTURE} (?:show|contain|have)|(?:is|are) there"
    r"|(?:is|are|does|do)(?= an? | any )": "whether there is",
    rf"does (?:this|it|that) look like|is (?:this|it|that) {_PICTURE} of"
    r"|(?:is|are) (?:this|that|it|these|those|they)": "whether this is",
    r"is|are|does|do": "whether",
}
_SEEN = "can you see|do you see|can be seen|visible|shown|there"
CLOSING = re.compile(rf"(?: (?:{_SEEN}|in {_PICTURE}))*\?$")
SYNONYMS = (
    "beside|next to",
    "near|close to",
    "under|underneath|beneath",
    "on|on top of|upon|atop",
    "in|inside of|inside|within",
    "big|large",
    "small|little",
    "kind|type|sort",
    "this|it",
    "gray|grey",
    "color|colour",
    "people|persons",
    "child|kid",
    "children|kids",
    "woman|lady",
    "women|ladies",
    "couch|sofa",
    "airplane|plane|aeroplane",
    "airplanes|planes",
    "bicycle|bike",
    "bicycles|bikes",
    "television|tv",
    "refrigerator|fridge",
    "donut|doughnut",
    "donuts|doughnuts",
    "picture|photo|photograph|image",
    *(f"{digit}|{word}" for word, digit in DIGITS.items()),
)
USUAL = {word: words[0] for words in (group.split("|") for group in SYNONYMS) for word in words}
PHRASES = re.compile(rf"\b(?:{'|'.join(word for word in USUAL if ' ' in word)})\b")
ARTICLES = {"a": "a", "an": "a", "the": "the"}
GLUE = {*ARTICLES, "some", "any", "is", "are", "does", "do", "there", "that", "which", "who"}


class Term(NamedTuple):
    article: str
    word: str
    action: tuple[str, bool] | None  # a verb's lemma, and whether it is passive


class Meaning(NamedTuple):
    asks: str
    terms: list[Term]


def tidy(text: str) -> str:
    """The spelling in which questions are compared, and parsed."""
    text = re.sub(r"\b(what|who|where)'s\b", r"\1 is", " ".join(text.lower().split()))
    return re.sub(r" \?$", "?", text)


def objection(question: Doc, rewrite: Doc) -> str:
    """Why the rewrite cannot be kept, or nothing. Both were parsed from `tidy` text."""
    if _words(question.text) == _words(rewrite.text):
        return "copy"
    before, after = _meaning(question), _meaning(rewrite)
    if after is None:
        return "no question"
    if before is None or before.asks != after.asks:
        return "other kind of question"
    if len(before.terms) != len(after.terms) or not all(map(_agree, before.terms, after.terms)):
        return "other words"
    is_sound = _is_grammatical(rewrite) and _keeps_its_frame(question, rewrite, before.asks)
    return "" if is_sound else "ungrammatical"


def leaks(question: str, rewrite: str, answer: str) -> bool:
    """A synonym can bring the answer in: "What is beside the couch?", answered by "sofa table"."""
    return not (set(_words(rewrite)) - set(_words(question)) - GLUE).isdisjoint(_words(answer))


def _words(text: str) -> Sequence[str]:
    return re.findall(r"\w+", text.lower())


def _meaning(doc: Doc) -> Meaning | None:
    closing = CLOSING.search(doc.text)
    for pattern, asks in OPENINGS.items():
        if closing and (opening := re.match(rf"(?:{pattern})\b", doc.text)):
            body = [token for token in doc if opening.end() <= token.idx < closing.start()]
            return Meaning(asks, _terms(doc, body))
    return None


def _terms(doc: Doc, body: Sequence[Token]) -> list[Term]:
    phrases = {match.start(): match for match in PHRASES.finditer(doc.text)}
    terms, end = [], 0
    for token in body:
        article = ARTICLES.get(doc[token.i - 1].text, "")
        if phrase := phrases.get(token.idx):
            terms.append(Term(article, USUAL[phrase[0]], None))
            end = phrase.end()
        elif token.idx >= end and token.text not in GLUE and token.text not in (",", "-"):
            action = (token.lemma_, token.tag_ in ("VBN", "VBD")) if token.pos_ == "VERB" else None
            terms.append(Term(article, USUAL.get(token.text, token.text), action))
    return terms


def _agree(first: Term, second: Term) -> bool:
    same_action = first.action is not None and first.action == second.action
    return first.article == second.article and (first.word == second.word or same_action)


def _keeps_its_frame(question: Doc, rewrite: Doc, asks: str) -> bool:
    """Not "Is there two sinks?", nor "What are the boys who fly?" for what they are flying."""
    before, after = _words(question.text), _words(rewrite.text)
    added = set(after[1:]) - set(before[1:])
    if asks in ("what", "who", "where") and added & {"who", "that", "which"}:
        return False
    if asks in ("number", "color") and before[:2] != after[:2]:  # "what is the number of dogs"
        return True
    verbs = [{"is", "are"}.intersection(words) for words in (before, after)]
    return not all(verbs) or verbs[0] == verbs[1]


def _is_grammatical(doc: Doc) -> bool:
    """The slips that `_meaning` overlooks: no verb, a helper left alone, or a word said twice."""
    words, tags = _words(doc.text), [token.tag_ for token in doc]
    helped = not {"do", "does", "can"}.isdisjoint(words)
    has_verb = helped or "VBZ" in tags or not {"is", "are"}.isdisjoint(words)
    repeats = any(first == second for first, second in itertools.pairwise(words))
    return has_verb and helped == ("VB" in tags) and not repeats
