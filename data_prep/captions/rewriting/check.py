"""Whether a rewritten question still asks the same thing.

Stock T5 drifts ("cat" comes back from French as "hat"), and a wrong label does more harm than a
lost one. So a rewrite may change only how a question is framed. The rest must keep its order.
"""

import difflib
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from spacy.tokens import Doc, Token

from data_prep.captions.rewriting.frames import PICTURE, Framing, framing_of
from universal_vqa.scoring.vqa_text import DIGITS

_SEEN = "can you see|do you see|can be seen|visible|shown|there|found|located"
CLOSING = re.compile(rf"(?: (?:{_SEEN}|made (?:of|from|out of)|in {PICTURE}))*\?$")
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
RELATIVES = {"that", "which", "who"}
HELPERS = {"does", "do", "can", "would"}  # each needs an infinitive
NUMBER_OF = {"is": "VBZ", "does": "VBZ", "has": "VBZ", "are": "VBP", "do": "VBP", "have": "VBP"}
GLUE = {*ARTICLES, *RELATIVES, "some", "any", "is", "are", "was", "does", "do", "there"}


class Term(NamedTuple):
    article: str
    word: str
    action: tuple[str, bool] | None  # a verb's lemma, and whether it is passive


class Meaning(NamedTuple):
    framing: Framing
    terms: list[Term]
    verbs: list[Token]  # the finite ones, outside set phrases and relative clauses


def tidy(text: str) -> str:
    """The spelling in which questions are compared, and parsed."""
    text = re.sub(r"\b(what|who|where)'s\b", r"\1 is", " ".join(text.lower().split()))
    return re.sub(r" \?$", "?", text)


def objection(question: Doc, rewrite: Doc) -> str:
    """Why the rewrite cannot be kept, or nothing. Both were parsed from `tidy` text."""
    before, after = _meaning(question), _meaning(rewrite)
    if after is None:
        return "no question"
    if before is None or before.framing.kind != after.framing.kind:
        return "other kind of question"
    if len(before.terms) != len(after.terms) or not all(
        map(_agree, before.terms, after.terms, strict=True)
    ):
        return "other words"
    if not (_is_grammatical(rewrite, after) and _keeps_its_build(question, rewrite, before, after)):
        return "ungrammatical"
    return "copy" if _words_changed(question.text, rewrite.text) < 2 else ""


def leaks(question: str, rewrite: str, answer: str) -> bool:
    """A synonym can bring the answer in: "What is beside the couch?", answered by "sofa table"."""
    return not (set(_words(rewrite)) - set(_words(question)) - GLUE).isdisjoint(_words(answer))


def _words(text: str) -> Sequence[str]:
    return re.findall(r"\w+", text.lower())


def _words_changed(question: str, rewrite: str) -> int:
    before, after = _words(question), _words(rewrite)
    same = sum(run.size for run in difflib.SequenceMatcher(a=before, b=after).get_matching_blocks())
    return max(len(before), len(after)) - same


def _meaning(doc: Doc) -> Meaning | None:
    framing, closing = framing_of(doc.text), CLOSING.search(doc.text)
    if not framing or not closing:
        return None
    body = [token for token in doc if framing.end <= token.idx < closing.start()]
    own = [token for token in doc if framing.form == "direct" or token.idx >= framing.end]
    return Meaning(framing, _terms(doc, body), list(filter(_is_main_verb, own)))


def _is_main_verb(token: Token) -> bool:
    is_finite = token.text in {"is", "are", "was", *HELPERS} or token.tag_ in ("VBZ", "VBP")
    return is_finite and (token.i < 2 or token.nbor(-1).text not in RELATIVES)


def _is_plural_subject(token: Token) -> bool:
    return token.dep_ in ("nsubj", "attr") and token.tag_ == "NNS"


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


def _keeps_its_build(question: Doc, rewrite: Doc, before: Meaning, after: Meaning) -> bool:
    """Not "Is there two sinks?", nor "What are the boys who fly?" for what they are flying."""
    added = set(_words(rewrite.text[after.framing.end :])) - set(_words(question.text))
    if after.framing.kind.startswith("to ") and added & RELATIVES:
        return False
    verbs = before.verbs[:1] + after.verbs[:1]
    return not {"VBZ", "VBP"} <= {NUMBER_OF.get(verb.text, verb.tag_) for verb in verbs}


def _is_grammatical(doc: Doc, meaning: Meaning) -> bool:
    """The slips that terms overlook: a verb too many or too few, or something said twice."""
    form, verbs = meaning.framing.form, meaning.verbs
    if len(verbs) != (form != "phrase") or len(re.findall(PICTURE, doc.text)) > 1:
        return False
    if form == "clause" and (verbs[0].idx == meaning.framing.end + 1 or verbs[0] == doc[-2]):
        return False
    if verbs and (verbs[0].text in HELPERS) != any(t.tag_ == "VB" for t in doc[verbs[0].i + 1 :]):
        return False
    if verbs and verbs[0].text == "is" and any(map(_is_plural_subject, verbs[0].children)):
        return False
    return not any(first == second for first, second in itertools.pairwise(_words(doc.text)))
