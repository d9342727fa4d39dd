"""Yes/no questions, and choices between two words, whose wording does not give the answer away.

Captions make claims, each with one open word: the man is holding "a kite". Two pictures whose
claims are alike exchange their words. Each is asked with its own word (yes) and with the other's
(no), so every word and every wording is used as often with one answer as with the other.
"""

import collections
import itertools
import random
import re
from collections.abc import Callable, Iterator, Sequence

from data_prep.captions import lexicon
from data_prep.captions.claims import Claim, claims_of
from data_prep.captions.facts import Picture
from data_prep.captions.inflection import plural, singular, with_article
from data_prep.captions.records import Asked
from data_prep.captions.things import Thing, trait_of

NEGATED_SHARE = 0.006  # of "Is there ...?"; people negate about one yes/no question in 500
CHOICE_SHARE = 0.6  # of the exchanges that allow it
# The closest word is the likeliest to be true after all, and a model that meets no other starts
# from the hardest cases. So this share of the claims takes any word.
ANY_WORD_SHARE = 0.25
EXISTENTIAL = re.compile(r"(Is|Are) there (.*)\?")
CHOOSABLE = re.compile(r"(Is|Are|Was) (?!there).*")  # "Is there a dog or a cat?" is answered yes
TRIES = 4  # partners to try for each word
WITNESSES = 4  # pictures to set against each denial


def exchange_questions(
    pictures: Sequence[Picture], closeness: Callable[[str, str], float], rng: random.Random
) -> Iterator[Asked]:
    contexts = collections.defaultdict(list)
    for picture in pictures:
        for claim in claims_of(picture, rng):
            contexts[claim.context].append(claim)
    for claims in contexts.values():
        for one, other in _partners(claims, closeness, rng):
            is_negated, is_choice = rng.random() < NEGATED_SHARE, rng.random() < CHOICE_SHARE
            for claim, foil in ((one, other), (other, one)):
                yield from _yes_and_no(claim, foil, is_negated)
            if is_choice and _are_alternatives(one, other):
                yield from (_choice(claim, [one, other], rng) for claim in (one, other))
    yield from _denials(pictures, rng)


def _yes_and_no(claim: Claim, foil: Claim, is_negated: bool) -> Iterator[Asked]:
    wording, answers = claim.wording, ("yes", "no")
    if is_negated and claim.context[0] == "presence" and (there := EXISTENTIAL.fullmatch(wording)):
        wording, answers = (
            f"Is it true that there {there[1].lower()} not {there[2]}?",
            ("no", "yes"),
        )
    for text, answer in zip((claim.text, foil.text), answers, strict=True):
        yield Asked(claim.caption, _fill(wording, text), answer, "yes/no")


def _are_alternatives(one: Claim, other: Claim) -> bool:
    is_alike = lexicon.realm(one.word) == lexicon.realm(other.word)
    return is_alike and all(CHOOSABLE.fullmatch(claim.wording) for claim in (one, other))


def _choice(claim: Claim, both: list[Claim], rng: random.Random) -> Asked:
    offered = " or ".join(each.text for each in rng.sample(both, 2))
    answer = re.sub(r"\b(an?|the) ", "", claim.text)
    return Asked(claim.caption, _fill(claim.wording, offered), answer, "choice")


def _fill(wording: str, text: str) -> str:
    return wording.replace("a {}", with_article(text)).replace("{}", text)


def _partners(
    claims: list[Claim], closeness: Callable[[str, str], float], rng: random.Random
) -> Iterator[tuple[Claim, Claim]]:
    """Pairs in which each word is false of the other's picture."""
    rng.shuffle(claims)
    waiting = collections.defaultdict(list)
    for claim in claims:
        waiting[claim.word].append(claim)
    nearest: dict[str, list[str]] = {}
    used: set[tuple[str, str]] = set()  # a repeated question would be dropped, and tip the balance

    def is_false(word: str, claim: Claim) -> bool:
        return word not in claim.possible and (word, claim.caption.image) not in used

    for within_realm, claim in itertools.product((True, False), claims):
        if not claim.caption.image or claim not in waiting[claim.word]:  # a stand-in only lends
            continue
        if claim.word not in nearest:
            nearest[claim.word] = sorted(waiting, key=lambda word: -closeness(claim.word, word))
        order = nearest[claim.word]
        if takes_any := within_realm and rng.random() < ANY_WORD_SHARE:
            order = [other.word for other in rng.sample(claims, min(len(claims), TRIES**2))]
        words = (word for word in order if waiting[word] and is_false(word, claim))
        if within_realm and not takes_any:
            realm = lexicon.realm(claim.word)
            words = (word for word in words if lexicon.realm(word) == realm)
        others = (other for word in words for other in waiting[word][-TRIES:])
        if other := next((other for other in others if is_false(claim.word, other)), None):
            used |= {(other.word, claim.caption.image), (claim.word, other.caption.image)}
            waiting[claim.word].remove(claim)
            waiting[other.word].remove(other)
            yield claim, other


def _denials(pictures: Sequence[Picture], rng: random.Random) -> Iterator[Asked]:
    """ "There are no cubes" says no to "Is there a cube?" and to "Is there a red cube?".

    Each is asked only if another picture gives the same question a yes.
    """
    sentences = [s for p in pictures for s in p.sentences if s.is_plain]
    named = [(s.caption, t) for s in sentences for t in s.things if t.count != 0]
    used: set[tuple[str, str]] = set()
    for sentence in sentences:
        absent, denier = sentence.topic, sentence.caption
        if not absent or absent.count != 0 or not absent.plural or not _is_simple(absent):
            continue
        witnesses = [(c, t) for c, t in named if c.image != denier.image and _fits(t, absent)]
        for place, (caption, thing) in enumerate(
            rng.sample(witnesses, min(WITNESSES, len(witnesses)))
        ):
            is_narrower = place % 2 and _is_simple(thing) and not thing.predicated
            question = _exists(thing if is_narrower else absent, rng)
            if used.isdisjoint(both := {(denier.image, question), (caption.image, question)}):
                used |= both
                yield Asked(denier, question, "no", "yes/no")
                yield Asked(caption, question, "yes", "yes/no")


def _is_simple(thing: Thing) -> bool:
    return all(map(trait_of, thing.modifiers))


def _fits(thing: Thing, kind: Thing) -> bool:
    is_kind = thing.noun == kind.noun or lexicon.is_a(thing.noun, kind.noun)
    return is_kind and thing.traits.items() >= kind.traits.items()


def _exists(thing: Thing, rng: random.Random) -> str:
    one = singular(thing.described())
    if rng.random() < 0.5 and thing.noun not in lexicon.PLURAL_NOUNS:
        return f"Is there {with_article(one)}?"
    return f"Are there any {plural(one)}?"
