"""Questions without pictures, which teach what kind of answer each kind of question takes."""

import collections
import functools
import itertools
import random
import re
from pathlib import Path
from typing import NamedTuple

CHOICE, SLOT, EITHER = (re.compile(p) for p in (r"\(([^()]*)\)", r"\{(\w+)\}", r"<(\w+)>"))
TAIL_SHARE = 0.25  # of the questions go on to say where, which does not change their kind
FLATNESS = 2  # a kind's answer number n has a weight of 1 / (n + FLATNESS)


class Lesson(NamedTuple):
    question: str
    answer: str


def answers() -> list[str]:
    """All that it knows."""
    return list(dict.fromkeys(answer for kind in kinds() for answer in kind))


def kinds() -> list[dict[str, float]]:
    """Those that are asked for, each as its answers with their shares."""
    asked = (kind for own, form in _read()[1] for kind in (own, *EITHER.findall(form)))
    return [
        {answer: share for entry, share in _shares(kind).items() for answer in entry.split("/")}
        for kind in dict.fromkeys(asked)
    ]


def lessons(count: int) -> list[Lesson]:
    """The same at every call."""
    forms, rng = _read()[1], random.Random(0)
    return [_lesson(*forms[number % len(forms)], rng) for number in range(count)]


def _lesson(kind: str, form: str, rng: random.Random) -> Lesson:
    while CHOICE.search(form):
        form = CHOICE.sub(lambda found: rng.choice(found[1].split("|")), form)
    if rng.random() < TAIL_SHARE:
        form += " {near} the {thing}"
    answer = _draw(kind, rng)

    def other_than_answer(slot: re.Match) -> str:
        drawn = (_draw(slot[1], rng) for _ in itertools.count())
        return next(word for word in drawn if word.split()[-1] != answer.split()[-1])

    form = SLOT.sub(other_than_answer, form)
    if either := EITHER.search(form):
        first = _draw(either[1], rng)
        both = first.split("/") if "/" in first else [first, _draw(either[1], rng)]
        form, answer = EITHER.sub(" or ".join(rng.sample(both, 2)), form), rng.choice(both)
    return Lesson(" ".join(form.split()), answer)


def _draw(kind: str, rng: random.Random) -> str:
    shares = _shares(kind)
    return rng.choices(list(shares), list(shares.values()))[0]


@functools.cache
def _shares(kind: str) -> dict[str, float]:
    shares: dict[str, float] = collections.defaultdict(float)
    for place, entry in enumerate(_read()[0][kind]):
        inner = _shares(entry[1:-1]) if SLOT.fullmatch(entry) else {entry: 1.0}
        for answer, share in inner.items():
            shares[answer] += share * len(inner) ** 0.5 / (place + FLATNESS)
    total = sum(shares.values())
    return {answer: share / total for answer, share in shares.items()}


@functools.cache
def _read() -> tuple[dict[str, list[str]], list[tuple[str, str]]]:
    """Each kind's entries, and each form with its kind."""
    kinds, forms = dict[str, list[str]](), []
    for line in Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines():
        if line.startswith(" "):
            forms.append((list(kinds)[-1], line.strip()))
        elif line and not line.startswith("#"):
            kind, entries = line.split(": ", 1)
            kinds[kind] = entries.split(", ")
    return kinds, forms
