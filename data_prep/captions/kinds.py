"""Questions that ask for a name: what animal, what kind of cake, what sport, what this is."""

import random
from collections.abc import Iterator

from data_prep.captions import lexicon
from data_prep.captions.facts import Picture, Sentence
from data_prep.captions.inflection import lemmas, plural
from data_prep.captions.records import Asked
from data_prep.captions.things import Thing, trait_of
from data_prep.captions.words import Word

# The kinds that people ask after, most specific first.
KINDS = "room dog bird animal fruit vegetable meat dessert food drink vehicle".split()  # noqa: SIM905
KINDS_OF_TOPIC = ["appliance", "furniture", "jewelry", "clothing"]  # a room has many of each
UNCOUNTED = lexicon.words("food meat furniture jewelry clothing")
SPORTING = ("What sport is this?", "What sport is being played?", "What game is being played?")
NAMING = ("What is this?", "What is shown in the picture?", "What is this a picture of?")
LOCATING = ("Where is this?", "Where was this picture taken?", "What kind of place is this?")
# One takes a picture at these, and of other places only in passing.
VENUES = lexicon.words(
    "beach zoo airport park skate_park restaurant market bakery farm forest desert museum library "
    "harbor marina train_station stadium tennis_court parking_lot garden playground hospital"
)
ONE_OF_A_KIND = lexicon.words("fire_hydrant parking_meter")
PERHAPS_ALIVE = lexicon.words("chicken turkey fish")  # and then no meat
IMITATIONS = lexicon.words("stuffed toy teddy model")
SORTED_REALMS = lexicon.words(
    "food drink vehicle equipment landmark item furniture container clothing jewelry place device"
)


def kind_questions(picture: Picture, rng: random.Random) -> Iterator[Asked]:
    answered: set[str] = set()
    for sentence, thing in picture.mentions():
        if thing.count == 0 or thing.is_selection or thing.noun in lexicon.VAGUE_NOUNS:
            continue
        for question, answer in _about(thing, sentence, picture, rng):
            if answer not in answered:
                answered.add(answer)
                yield Asked(sentence.caption, question, answer, "object")
    sports = lexicon.SPORTS & picture.words
    for sentence in picture.sentences:
        said = {word.lower for word in sentence.words if sentence.is_plain}
        if len(sports) == 1 and sports <= said and said & {"playing", "player", "players", "game"}:
            yield Asked(sentence.caption, rng.choice(SPORTING), min(sports), "object")
            break
    places = [(s, t) for s, t in picture.mentions() if t.noun in VENUES and not t.plural]
    if len({thing.noun for _, thing in places}) == 1:
        yield Asked(places[0][0].caption, rng.choice(LOCATING), places[0][1].name, "location")


def _about(
    thing: Thing, sentence: Sentence, picture: Picture, rng: random.Random
) -> Iterator[tuple[str, str]]:
    is_topic = thing is sentence.topic and not sentence.is_listed(thing)

    def which(kind: str, many: bool, *openings: str) -> str:
        endings = ["these" if many else "this"] if is_topic else ["shown", "in the picture"]
        return f"{rng.choice(openings)} {kind} {'are' if many else 'is'} {rng.choice(endings)}?"

    if thing.realm == "object":
        yield from _shape(thing, picture)
    elif kind := _kind(thing, is_topic, picture):
        is_topic |= kind == "room"
        many = thing.plural and kind not in UNCOUNTED
        plain = ["What"] * 2 * (kind not in ("dog", "clothing", "jewelry"))
        openings = "What kind of", "What type of", *plain
        yield which(plural(kind) if many else kind, many, *openings), thing.name
    elif is_topic and _is_subject(thing, sentence, picture):
        yield "What are these?" if thing.plural else rng.choice(NAMING), thing.name
    if sort := _sort(thing):
        yield which(sort[1], thing.plural, "What kind of", "What type of"), sort[0]


def _kind(thing: Thing, is_topic: bool, picture: Picture) -> str:
    """ "animal" for a zebra, if the captions name no other animal."""
    kinds = KINDS + KINDS_OF_TOPIC * is_topic
    kind = next((k for k in kinds if lexicon.is_a(thing.noun, k) and k != thing.noun), "")
    if not kind or thing.noun in kinds[kinds.index(kind) :] or picture.words & IMITATIONS:
        return ""
    if thing.noun in PERHAPS_ALIVE:
        return ""
    rivals = (other.noun for other in picture.things if lexicon.is_a(other.noun, kind))
    return kind if lexicon.namesakes(thing.noun).issuperset(rivals) else ""


def _is_subject(thing: Thing, sentence: Sentence, picture: Picture) -> bool:
    """Whether the picture is of this thing. An unlisted noun needs a trait, to be seen at all."""
    is_thing = thing.traits if thing.realm in ("", "scenery") else thing.realm != "place"
    if thing.realm in ("person", "part") or not is_thing:
        return False
    topics = (s.topic for s in picture.sentences if s.topic and s.topic.realm)
    return sentence.after(thing) != "of" and all(map(thing.may_be, topics))


def _sort(thing: Thing) -> tuple[str, str] | None:
    """A noun before a noun says what kind it is: "chocolate" of "cake"."""
    if thing.realm not in SORTED_REALMS or lexicon.is_a(thing.noun, "room"):
        return None
    if thing.noun in ONE_OF_A_KIND:
        return None
    before, _, last = thing.name.rpartition(" ")
    if before:
        head = thing.noun.split()[-1]
        is_kind = lexicon.realm(head) == thing.realm and before + head not in lexicon.NOUNS
        return (before, last) if is_kind else None
    if not thing.modifiers or not _is_plain_noun(noun := thing.modifiers[-1]):
        return None
    is_whole = not any(word.head is noun for word in thing.modifiers)  # unlike "double decker"
    return (noun.lower, last) if is_whole else None


def _is_plain_noun(word: Word) -> bool:
    if word.tag != "NN" or trait_of(word) or word.lower in lexicon.ABSTRACT_NOUNS:
        return False
    return word.lower in lexicon.NOUNS or set(lemmas(word.lower)) - {"VERB"} == {"NOUN"}


def _shape(thing: Thing, picture: Picture) -> Iterator[tuple[str, str]]:
    anything = Thing(0, 0, "object", "object", False, thing.modifiers, traits=thing.traits)
    shapes = {other.noun for other in picture.things if anything.may_be(other)} - {"object"}
    if thing.modifiers and not thing.plural and shapes == {thing.noun}:
        yield f"What shape is the {anything.described()}?", thing.noun
