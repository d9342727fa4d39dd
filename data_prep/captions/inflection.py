"""Word forms, from LemmInflect's dictionary."""

import functools
import re

import lemminflect

from data_prep.captions.lexicon import NOUNS, PLURAL_NOUNS

remembered = functools.lru_cache(1 << 15)
IRREGULAR = {"people": "person", "busses": "bus", "leaves": "leaf", "mice": "mouse"}


@remembered
def lemmas(word: str) -> dict[str, tuple[str, ...]]:
    """By part of speech. Empty for a name or a misspelling."""
    return lemminflect.getAllLemmas(word)


@remembered
def singular(noun: str) -> str:
    *before, last = noun.split(" ")
    if last in PLURAL_NOUNS or (last in NOUNS and last not in IRREGULAR):
        return noun
    known = [*lemmas(last).get("NOUN", ()), last.removesuffix("s")]
    listed = next((lemma for lemma in known if lemma in NOUNS), known[0] if known[1:] else last)
    return " ".join([*before, IRREGULAR.get(last, listed)])


@remembered
def plural(noun: str) -> str:
    *before, last = noun.split(" ")
    if last == "person":
        last = "people"
    elif last not in PLURAL_NOUNS:
        last = lemminflect.getInflection(last, "NNS")[0]
    return " ".join([*before, last])


def verb_lemma(word: str) -> str:
    """Empty if the word is no form of a verb."""
    return next(iter(lemmas(word).get("VERB", ())), "")


@remembered
def verb_form(lemma: str, tag: str) -> str:
    return lemminflect.getInflection(lemma, tag)[0]


def with_article(phrase: str) -> str:
    vowel = re.match(r"(?!uni|use|ut|ur[ai]|eu|one\b)[aeiou]|hour|suv\b", phrase.lower())
    return f"{'an' if vowel else 'a'} {phrase}"
