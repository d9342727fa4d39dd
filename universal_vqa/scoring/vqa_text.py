"""How the official VQA scorer rewrites answers, accidents included."""

import functools
import re
from collections.abc import Iterable

MARKS = ';/[]"{}()=+\\_-><@`,?!'
THOUSANDS_COMMA = re.compile("[0-9],[0-9]")
FULL_STOP = re.compile(r"\.(?![0-9])")
MAX_FULL_STOPS = 32  # the reference passes a regular-expression flag where a count belongs

NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
DIGITS = {word: str(number) for number, word in enumerate((*NUMBER_WORDS, "ten"))}
# TDIUC writes "two" where VQA and CLEVR write "2". A model trained on one is right on the other.
RESPELLINGS = {"": {}, "digits": DIGITS, "words": {digit: word for word, digit in DIGITS.items()}}
ARTICLES = {"a", "an", "the"}

# Each of these is restored when one of its apostrophes is missing.
CONTRACTED = """
    ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't
    haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am might've mightn't
    mightn't've must've mustn't needn't not've o'clock oughtn't 'ow's'at shan't she'd've should've
    shouldn't shouldn't've somebody'd've somebody'll somebody's someone'd someone'd've someone'll
    someone's something'd something'd've something'll that's there'd there'd've there're there's
    they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're
    what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're
    why's won't would've wouldn't wouldn't've y'all y'all'd've y'all'll you'd you'd've you'll you're
    you've
"""
REPLACEMENTS = {
    **{
        word[:place] + word[place + 1 :]: word
        for word in CONTRACTED.split()
        for place, letter in enumerate(word)
        if letter == "'"
    },
    "somebody'd": "somebodyd",  # backwards in the reference
    **DIGITS,
    "none": "0",
}

# A few thousand answers make up most of the millions.
_remembered = functools.lru_cache(maxsize=1 << 18)


@_remembered
def trim(text: str) -> str:
    return text.replace("\n", " ").replace("\t", " ").strip()


@_remembered
def drop_punctuation(text: str) -> str:
    result, has_thousands = text, THOUSANDS_COMMA.search(text)
    for mark in set(text).intersection(MARKS):
        joins = has_thousands or f"{mark} " in text or f" {mark}" in text
        result = result.replace(mark, "" if joins else " ")
    return FULL_STOP.sub("", result, count=MAX_FULL_STOPS)


def respell_words(text: str) -> str:
    words = (word for word in text.lower().split() if word not in ARTICLES)
    return " ".join(REPLACEMENTS.get(word, word) for word in words)


@_remembered
def normalise(text: str) -> str:
    return respell_words(drop_punctuation(trim(text)))


def respelled(answers: Iterable[str], numbers: str) -> list[str]:
    """With numbers up to ten as "digits" or "words"."""
    return [RESPELLINGS[numbers].get(answer, answer) for answer in answers]
