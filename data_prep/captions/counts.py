"""Questions of how many: counts that are stated, "a dog" as 1, and 0 for what is not there."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from data_prep.captions import lexicon
from data_prep.captions.facts import Picture, Sentence
from data_prep.captions.inflection import plural
from data_prep.captions.records import Asked, Caption
from data_prep.captions.things import Thing, trait_of

ENDINGS = ("are there", "are there", "are in the picture", "are in this photo", "can be seen")
OTHERS = lexicon.words("other another others")
# Nearly every caption tells of one thing, and every picture lacks most, so both are thinned out.
ONE_SHARE = 0.55
ZERO_SHARE = 0.16  # of the other counts are asked again of a picture without the thing
TRIES = 20  # to find such a picture
# Of these a caption's "a" is seldom one among several, as it is of a chair or a car.
SINGLED_OUT = ("person", "animal", "vehicle", "fixture", "landmark", "equipment", "device", "food")


class Count(NamedTuple):
    caption: Caption
    thing: Thing
    things: str  # what is counted: "red buses"
    number: int
    ending: str = ""


def count_questions(pictures: Sequence[Picture], rng: random.Random) -> Iterator[Asked]:
    for picture in pictures:
        ones = (count for count in _ones(picture) if rng.random() < ONE_SHARE)
        for count in (*_stated(picture), *_people(picture), *ones):
            question = f"How many {count.things} {count.ending or rng.choice(ENDINGS)}?"
            yield Asked(count.caption, question, str(count.number), "number")
            if count.thing.is_noticed and not count.ending and rng.random() < ZERO_SHARE:
                others = rng.sample(pictures, min(TRIES, len(pictures)))
                if other := next((p for p in others if p.lacks(count.thing.noun)), None):
                    yield Asked(other.captions[0], question, "0", "number")


def counted(thing: Thing, sentence: Sentence, picture: Picture) -> str:
    """What the thing's count is a count of, or nothing if the captions leave it in doubt."""
    if thing.count is None or thing.amount or thing.number == "mass" or thing.realm == "part":
        return ""
    if sum(not trait_of(word) for word in thing.modifiers) > 2:
        return ""
    if thing.noun in lexicon.PLURAL_NOUNS or sentence.after(thing) == "of":
        return ""
    if any(other is not thing and _overlap(thing, other) for other in sentence.things):
        return ""  # "two dogs chase a dog"
    if any(word.lower in OTHERS for word in sentence.words):
        return ""
    if any(given.noun == thing.noun and given.count for given in picture.given):
        return ""
    for other in picture.things:
        if _overlap(thing, other) and other.traits.items() >= thing.traits.items():
            at_least = other.count or 1 + other.plural
            is_same = other.traits == thing.traits and other.noun == thing.noun and other.count
            if at_least > thing.count or (is_same and at_least != thing.count):
                return ""
    described = thing.described()
    return described if thing.plural else plural(described)


def is_alone(thing: Thing, picture: Picture) -> bool:
    """Whether it is "a dog", and no caption tells of a second dog."""
    if thing.realm not in SINGLED_OUT or thing.noun in lexicon.VAGUE_NOUNS or picture.given:
        return False
    kin = [
        [t for t in s.things if t.noun in lexicon.namesakes(thing.noun)] for s in picture.sentences
    ]
    if any(len(things) > 1 for things in kin) or picture.words & OTHERS:
        return False
    return thing.determiner in ("a", "an") and all(_size(t) == 1 for each in kin for t in each)


def _overlap(thing: Thing, other: Thing) -> bool:
    is_broader = other.noun != thing.noun and lexicon.is_a(thing.noun, other.noun)
    return thing.may_be(other) and not (is_broader and thing.realm == "object")


def _size(thing: Thing) -> int | None:
    if thing.amount or thing.noun in lexicon.GROUPS or thing.number == "mass":
        return None
    return 1 if thing.count is None and not thing.plural else thing.count


def _stated(picture: Picture) -> Iterator[Count]:
    for thing in picture.given:
        if thing.count is not None:
            yield Count(picture.captions[0], thing, plural(thing.noun), thing.count)
    for sentence, thing in picture.mentions():
        things = counted(thing, sentence, picture)
        if not things or thing.count is None or (not thing.count and sentence.topic is not thing):
            continue  # "a pizza with no olives" does not say that the picture has none
        yield (count := Count(sentence.caption, thing, things, thing.count))
        action = next((a for a in sentence.actions if a.subject is thing and a.target), None)
        if action and action.target and thing.plural:
            target = action.target
            name = f"the {target.name}" if action.preposition else target.indefinite()
            yield count._replace(ending=f"are {action.predicate} {name}")


def _ones(picture: Picture) -> Iterator[Count]:
    asked: set[str] = set()
    for sentence, thing in picture.mentions():
        is_central = thing is sentence.topic or thing.realm in ("animal", "equipment")
        if is_central and thing.noun not in asked and is_alone(thing, picture):
            asked |= lexicon.namesakes(thing.noun)
            if thing.realm != "person":
                yield Count(sentence.caption, thing, plural(thing.name), 1)
    yield from _people(picture, only_one=True)


def _people(picture: Picture, only_one: bool = False) -> Iterator[Count]:
    """ "A man and two girls" are three people, if every caption that tells of people agrees."""
    cast = {s: [t for t in s.things if t.realm == "person"] for s in picture.sentences}
    sizes = [list(map(_size, people)) for people in cast.values() if people]
    if picture.given or picture.words & OTHERS or not all(map(all, sizes)):
        return
    totals = {sum(filter(None, each)) for each in sizes}
    sentence = next((s for s in cast if s.is_plain and s.topic in cast[s]), None)
    if sentence and len(totals) == 1 and (totals == {1}) == only_one:
        yield Count(sentence.caption, Thing(0, 0, "person", "people", True), "people", min(totals))
