"""Template questions about number, colour, objects and location."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from data_prep.captions import lexicon
from data_prep.captions.facts import Action, Picture, Sentence
from data_prep.captions.inflection import plural
from data_prep.captions.things import Thing, trait_of, values

COUNTING = (
    "How many {} are there?",
    "How many {} are there?",
    "How many {} are in the picture?",
    "How many {} can be seen?",
    "What is the count of {}?",
)
OTHERS = lexicon.words("other another others")
MENTIONS_OF_ONE = 4
COLORING = ("What color {be} {it}?", "What color {be} {it}?", "What is the color of {it}?")
# The kinds that people ask after, most specific first.
NAMING = {
    "room": ("What room is this?", "What kind of room is this?", "Which room is shown?"),
    "animal": ("What animal is this?", "What kind of animal is this?", "What animal is shown?"),
    "fruit": ("What fruit is this?", "What kind of fruit is shown?"),
    "vegetable": ("What vegetable is this?", "What vegetable is shown?"),
    "food": ("What food is this?", "What kind of food is this?", "What type of food is shown?"),
    "vehicle": ("What vehicle is this?", "What kind of vehicle is shown?"),
    "appliance": ("What appliance is this?", "What appliance is shown?"),
}
SPORTING = ("What sport is this?", "What sport is being played?", "What game is being played?")
VAGUE_NOUNS = lexicon.words(
    "meal dinner lunch breakfast snack dish topping ingredient condiment produce veggie pet "
    "wildlife livestock treat sweet engine person object"
)
PASTIMES = lexicon.words(
    "ski surf skateboard snowboard skate swim sleep graze eat cook read drink run jump walk fly"
)


class Asked(NamedTuple):
    question: str
    answer: str
    type: str


def questions_about(sentence: Sentence, picture: Picture, rng: random.Random) -> Iterator[Asked]:
    if not sentence.is_plain:
        return
    for thing in sentence.things:
        yield from _numbers(thing, sentence, picture, rng)
        if thing.count != 0 and not thing.is_selection:
            yield from _traits(thing, sentence, picture, rng)
            yield from _kinds(thing, sentence, picture, rng)
    for action in sentence.actions:
        yield from _roles(action, sentence, picture, rng)
    sports = lexicon.SPORTS & picture.words
    said = {word.lower for word in sentence.words}
    if len(sports) == 1 and sports <= said and said & lexicon.words("playing player players game"):
        yield Asked(rng.choice(SPORTING), min(sports), "object")


def questions_about_given(picture: Picture, rng: random.Random) -> Iterator[Asked]:
    for thing in picture.given:
        if thing.count is not None:
            yield Asked(rng.choice(COUNTING).format(plural(thing.noun)), str(thing.count), "number")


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


def _overlap(thing: Thing, other: Thing) -> bool:
    is_broader = other.noun != thing.noun and lexicon.is_a(thing.noun, other.noun)
    return thing.may_be(other) and not (is_broader and thing.realm == "object")


def _is_alone(thing: Thing, picture: Picture) -> bool:
    """One "a dog" proves no count, but several captions that never tell of a second dog do."""
    if thing.realm not in ("animal", "vehicle") or thing.noun in VAGUE_NOUNS or picture.given:
        return False
    kin = [
        [t for t in s.things if t.noun in lexicon.namesakes(thing.noun)] for s in picture.sentences
    ]
    mentions = [other for things in kin for other in things]
    if any(len(things) > 1 for things in kin) or picture.words & OTHERS:
        return False
    is_first = mentions[0] is thing  # so that it is asked once
    is_one = all(t.number == "one" and not t.amount and t.count in (None, 1) for t in mentions)
    return is_first and is_one and len(mentions) >= MENTIONS_OF_ONE


def _numbers(
    thing: Thing, sentence: Sentence, picture: Picture, rng: random.Random
) -> Iterator[Asked]:
    if thing is sentence.topic and _is_alone(thing, picture):
        yield Asked(rng.choice(COUNTING).format(plural(thing.name)), "1", "number")
    if not (things := counted(thing, sentence, picture)):
        return
    if thing.count == 0 and sentence.topic is not thing:  # "a pizza with no olives"
        return
    yield Asked(rng.choice(COUNTING).format(things), str(thing.count), "number")
    for action in sentence.actions:
        if action.subject is thing and action.target and thing.plural:
            target = (
                f"the {action.target.name}" if action.preposition else action.target.indefinite()
            )
            question = f"How many {things} are {action.predicate} {target}?"
            yield Asked(question, str(thing.count), "number")
            break


def _traits(
    thing: Thing, sentence: Sentence, picture: Picture, rng: random.Random
) -> Iterator[Asked]:
    def is_settled(trait: str) -> bool:
        if trait not in thing.traits:
            return False
        mine = values(thing.traits[trait])
        return all(mine & values(other) for other in picture.values_for(thing, trait))

    if is_settled("color") and thing.traits["color"].count(" and ") < 2:
        it = picture.reference(thing, without="color")
        if thing.realm == "clothing" and (wearer := _wearer(thing, sentence)):
            it = rng.choice([it, f"the {wearer.name}'s {thing.name}"])
        question = rng.choice(COLORING).format(be=thing.be, it=it)
        yield Asked(question, thing.traits["color"], "color")
    if is_settled("material") and thing.realm not in ("place", "person", "animal", "food"):
        it = picture.reference(thing, without="material")
        forms = [f"What {thing.be} {it} made of?", f"What material {thing.be} {it}?"]
        yield Asked(rng.choice(forms), thing.traits["material"], "object")
    if is_settled("size") and thing.realm == "object":
        it = picture.reference(thing, without="size")
        yield Asked(f"What size {thing.be} {it}?", thing.traits["size"], "object")


def _wearer(clothing: Thing, sentence: Sentence) -> Thing | None:
    worn = (a for a in sentence.actions if a.target is clothing and a.lemma == "wear")
    return next((action.subject for action in worn if not action.subject.plural), None)


def _kinds(
    thing: Thing, sentence: Sentence, picture: Picture, rng: random.Random
) -> Iterator[Asked]:
    """ "What animal is this?", if the captions name only one."""
    if thing.noun in VAGUE_NOUNS or thing.noun in NAMING:
        return
    if thing.realm == "object":
        yield from _shape(thing, picture)
    kind = next((kind for kind in NAMING if lexicon.is_a(thing.noun, kind)), None)
    if not kind or (kind != "room" and thing is not sentence.topic):
        return
    if any(word.lower in ("stuffed", "toy", "teddy") for word in thing.modifiers):
        return
    rivals = (other.noun for other in picture.things if lexicon.is_a(other.noun, kind))
    if lexicon.namesakes(thing.noun).issuperset(rivals):
        if thing.plural and kind != "room":
            question = f"What {rng.choice(['', 'kind of '])}{plural(kind)} are these?"
            yield Asked(question.replace("foods are these", "food is this"), thing.name, "object")
        else:
            yield Asked(rng.choice(NAMING[kind]), thing.name, "object")


def _shape(thing: Thing, picture: Picture) -> Iterator[Asked]:
    anything = Thing(0, 0, "object", "object", False, thing.modifiers, traits=thing.traits)
    shapes = {other.noun for other in picture.things if anything.may_be(other)} - {"object"}
    if thing.modifiers and not thing.plural and shapes == {thing.noun}:
        yield Asked(f"What shape is the {anything.described()}?", thing.noun, "object")


def _roles(
    action: Action, sentence: Sentence, picture: Picture, rng: random.Random
) -> Iterator[Asked]:
    subject, target = action.subject, action.target
    if not target or target.noun == subject.noun:
        return
    it, be = picture.reference(subject), subject.be
    if (
        target.noun != "object"
        and not sentence.is_listed(target)
        and sentence.after(target) != "of"
    ):
        is_location = _is_location(action)
        if is_location:
            question = f"Where {be} {it} {rng.choice([action.verb, ''])}".strip()
            yield Asked(f"{question}?", target.name, "location")
        if not is_location or (action.verb and target.realm != "place"):
            wh = "Who" if target.realm == "person" else "What"
            yield Asked(f"{wh} {be} {it} {action.predicate}?", target.name, "object")
    if not sentence.is_listed(subject) and sentence.after(subject) != "of":
        wh = "Who" if subject.realm == "person" else "What"
        is_still = action.lemma in lexicon.POSTURES and action.preposition and wh == "What"
        predicate = action.preposition if is_still and rng.random() < 0.5 else action.predicate
        if subject.noun not in VAGUE_NOUNS and not (target.owned and target.realm == "part"):
            question = f"{wh} is {predicate} {mention(action, picture)}?"
            yield Asked(question, subject.name, "object")
    if subject.realm in ("person", "animal") and action.lemma in PASTIMES and action.preposition:
        yield Asked(f"What {be} {it} doing?", action.verb, "object")


def mention(action: Action, picture: Picture) -> str:
    """The target as a question has it: "on the bench", but "wearing a hat"."""
    assert action.target
    is_new = action.lemma == "wear" or (action.passive and action.preposition in ("with", "in"))
    is_new |= action.lemma in ("do", "make", "take", "play", "get") and not action.preposition
    if is_new and action.target.realm != "place":
        bare = action.lemma == "play" and action.target.noun in lexicon.SPORTS
        return action.target.name if bare else action.target.indefinite()
    return picture.reference(action.target)


def _is_location(action: Action) -> bool:
    """As in COCO-QA, the answer is a place, a scene or a container."""
    realm = action.target.realm if action.target else ""
    if action.lemma in ("look", "cover", "dress", "wrap", "work", "stare"):
        return False
    if action.preposition in ("in", "inside", "inside of", "within"):
        return realm not in ("", "person", "animal", "part", "clothing", "food", "equipment")
    return action.preposition in ("on", "at") and realm in ("place", "furniture")
