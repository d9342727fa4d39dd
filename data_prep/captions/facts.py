"""What a sentence says of its things, and what all the captions of an image say together."""

import collections
import dataclasses
import itertools
import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from data_prep.captions import lexicon
from data_prep.captions.inflection import singular, verb_form, verb_lemma
from data_prep.captions.records import Caption
from data_prep.captions.roles import Event, core, events_in
from data_prep.captions.things import Thing, given_thing, things_in, trait_of, value_of
from data_prep.captions.words import Word, text_of

OPENING = re.compile(r"((there|this|here|it) (is|are|'s)|(the|this) \w+ (shows|has|contains))?")
COPULA = re.compile(r"((that|which|who) )?(is|are) ")
LIGHT_VERBS = lexicon.words("get take make give")  # in "getting relief" no thing is got
HEDGES = lexicon.words("not n't never if maybe perhaps might would could like either neither said")
MAX_CLAUSE_WORDS = 28  # in a longer sentence the parser too often links the wrong words
HAVING = re.compile(r"with|(that )?(has|have)|featuring")
CONSUMING = lexicon.words("eat cook read drink")  # the same deed, whatever their object
PASTIMES = CONSUMING | lexicon.words(
    "ski surf skateboard snowboard skate swim sleep graze run jump walk fly"
)
PRONOUN_SHARE = 0.35  # of the subjects that a pronoun or "this" can stand for


class Action(NamedTuple):
    """The man (subject) is "sitting on" (predicate) the bench (target)."""

    subject: Thing
    verb: str  # a participle, or empty for "is"
    preposition: str
    target: Thing
    lemma: str = ""
    passive: bool = False

    @property
    def predicate(self) -> str:
        return f"{self.verb} {self.preposition}".strip()


class Deed(NamedTuple):
    """An answer to "What is he doing?"."""

    subject: Thing
    word: str  # a verb's lemma, or a sport
    text: str  # "playing tennis"


class Sentence:
    def __init__(self, caption: Caption, words: list[Word]):
        self.caption, self.words = caption, words
        self.text = text_of(words).lower()
        self.things = things_in(words)
        self.events = list(events_in(words)) if len(words) <= MAX_CLAUSE_WORDS else []
        self.topic = self._topic()
        # Templates state things flatly, so they keep away from doubt and denial.
        self.is_plain = not any(
            word.lower in HEDGES or (word.lower == "or" and word.head.tag.startswith("VB"))
            for word in words
        )
        self.actions: list[Action] = []
        self.deeds: list[Deed] = []
        self.belonging: Thing | None = None  # what the topic has
        if self.is_plain:
            self._read_predicated_traits()
            actions = (*self._placing(), *self._actions())
            self.actions = [action for action in actions if _is_in_view(action)]
            self.deeds = list(self._deeds())
            self.belonging = self._belonging()

    def after(self, thing: Thing) -> str:
        return self.words[thing.end].lower if thing.end < len(self.words) else ""

    def is_listed(self, thing: Thing) -> bool:
        """Whether it is one of several, as in "a cup and a plate", and so only half an answer."""
        before = self.words[thing.start - 1].lower if thing.start else ""
        if before in ("and", ","):
            return True
        following = self.words[thing.end + 1 : thing.end + 2]
        is_noun_phrase = any(
            word.lower in lexicon.NOUNS or not word.tag.startswith(("VB", "IN"))
            for word in following
        )
        return self.after(thing) in ("and", ",") and is_noun_phrase

    def _between(self, start: int, end: int) -> str:
        return " ".join(word.lower for word in self.words[start:end])

    def _topic(self) -> Thing | None:
        first = next(iter(self.things), None)
        return first if first and OPENING.fullmatch(self._between(0, first.start)) else None

    def _read_predicated_traits(self) -> None:
        """ "The sphere is yellow." """
        if not self.topic or self.after(self.topic) not in ("is", "are"):
            return
        rest = self.words[self.topic.end + 1 : -1]
        rest = [word for word in rest if word.lower not in ("and", ",", "made", "of")]
        if all(map(trait_of, rest)):
            noun = self.topic.noun
            for trait, words in itertools.groupby(rest, lambda word: trait_of(word, noun)):
                self.topic.traits[trait] = " and ".join(value_of(word, noun) for word in words)
                self.topic.predicated = trait
            self.things = [self.topic]

    def _link(self) -> tuple[Thing, str, Thing] | None:
        """ "A cat on a bed". Only after the topic is it certain what a preposition belongs to."""
        if not self.topic or len(self.things) < 2 or 0 in (self.topic.count, self.things[1].count):
            return None
        link = COPULA.sub("", self._between(self.topic.end, self.things[1].start), count=1)
        return self.topic, link, self.things[1]

    def _placing(self) -> Iterator[Action]:
        if not (linked := self._link()):
            return
        topic, link, target = linked
        ending = self._between(target.end, target.end + 2)
        if link == "in" and target.realm == "clothing" and topic.realm == "person":
            yield Action(topic, "wearing", "", target, "wear")
        elif link == "in" and (target.amount or not target.realm):
            return  # in a crowd of people is not in the people, nor is "in captivity" a place
        elif link in lexicon.PLACE_PREPOSITIONS and target.realm != "clothing":
            yield Action(topic, "", link, target)
        elif link == "with" and ending in ("on it", "in it"):
            yield Action(target, "", ending[:2], topic)
        elif link == "of" and topic.realm == "container" and target.noun != "food":
            yield Action(target, "", "on" if topic.noun in lexicon.FLAT else "in", topic)

    def _belonging(self) -> Thing | None:
        if not (linked := self._link()) or not HAVING.fullmatch(linked[1]):
            return None
        topic, _, thing = linked
        is_company = thing.realm in ("person", "animal", "vehicle", "place", "landmark")
        return thing if topic.realm and not is_company else None

    def _thing_at(self, noun: Word | None) -> Thing | None:
        end = core(noun).index + 1 if noun else None
        return next((t for t in self.things if t.end == end and t.count != 0), None)

    def _happenings(self) -> Iterator[tuple[Thing, Event]]:
        for event in filter(_is_happening, self.events):
            if subject := self._thing_at(event.subject):
                yield subject, event

    def _actions(self) -> Iterator[Action]:
        for subject, event in self._happenings():
            verb, how = event.participle, (event.lemma, event.passive)
            if event.object:
                target = self._thing_at(event.object)
                if target and (target.realm or event.lemma not in LIGHT_VERBS):
                    yield Action(subject, verb, "", target, *how)
                continue
            for _, preposition, start, noun in event.complements[:1]:
                follows = start <= event.verb.index + 1 + bool(event.particle)
                if follows and (target := self._thing_at(noun)):
                    yield Action(subject, verb, preposition, target, *how)

    def _deeds(self) -> Iterator[Deed]:
        for subject, event in self._happenings():
            if subject.realm not in ("person", "animal") or event.passive:
                continue
            name, target = event.object and event.object.lower, self._thing_at(event.object)
            if event.lemma == "play" and name in lexicon.SPORTS:
                yield Deed(subject, str(name), f"playing {name}")
            elif event.lemma in ("fly", "ride") and target:
                if target.realm in ("animal", "vehicle") or target.noun == "kite":
                    yield Deed(subject, event.lemma, f"{event.participle} {target.indefinite()}")
            elif event.lemma in PASTIMES and (not name or event.lemma in CONSUMING):
                yield Deed(subject, event.lemma, verb_form(event.lemma, "VBG"))


def _is_in_view(action: Action) -> bool:
    subject, target, link = action.subject, action.target, action.preposition
    if link == "between" or (" " in link and link not in lexicon.PLACE_PREPOSITIONS):
        return False
    if link == "with" and target.realm == "part":  # "staring with its mouth open"
        return False
    if action.predicate == "by" and target.realm == "person":  # a painting by someone
        return False
    # Between two unlisted nouns, the relation is mostly an abstract one.
    return subject.noun != target.noun and bool(subject.realm or target.realm)


def _is_happening(event: Event) -> bool:
    is_intended = "to" in event.auxiliaries
    return event.is_in_view and not is_intended and event.lemma not in lexicon.STATIVE_VERBS


@dataclasses.dataclass
class Picture:
    captions: Sequence[Caption]
    sentences: list[Sentence]

    def __post_init__(self) -> None:
        self.given = self._given()
        self.things = [t for sentence in self.sentences for t in sentence.things if t.count != 0]
        self.objects = tuple(sorted({t.noun for t in self.things + self.given if t.count != 0}))
        self.words = {word.lower for sentence in self.sentences for word in sentence.words}
        self.verbs = set(map(verb_lemma, self.words))
        names = {*map(singular, self.words), *self.verbs, *self.objects}
        # No noun among these can be called absent.
        self.possible: set[str] = set().union(*map(lexicon.suggested_by, names))

    def _given(self) -> list[Thing]:
        """A word listed three times counts 3. Once proves nothing, unless others repeat."""
        things: dict[str, Thing] = {}
        for objects in dict.fromkeys(tuple(caption.objects) for caption in self.captions):
            row = [given_thing(phrase) for phrase in objects]
            counts = collections.Counter(thing.noun for thing in row)
            for thing in row:
                if thing.count is None and len(counts) < len(row):
                    thing.count = counts[thing.noun]
                if (thing.count or 0) >= (things.setdefault(thing.noun, thing).count or 0):
                    things[thing.noun] = thing
        return list(things.values())

    def mentions(self) -> Iterator[tuple[Sentence, Thing]]:
        """The things of the sentences that state them flatly."""
        return ((s, thing) for s in self.sentences if s.is_plain for thing in s.things)

    def lacks(self, noun: str) -> bool:
        """Only captions that name some listed thing are taken to have named all that matter."""
        return noun not in self.possible and any(map(lexicon.realm, self.objects))

    def values_for(self, thing: Thing, trait: str) -> list[str]:
        """What any caption gives as this trait of a thing that may be the same one."""
        return [
            other.traits[trait]
            for other in self.things
            if trait in other.traits and thing.may_be(other, ignoring=(trait, thing.predicated))
        ]

    def reference(self, thing: Thing, without: str = "") -> str:
        """ "the cube", or "the red cube" if the captions tell of different cubes."""
        rivals = (other for other in self.things if other.noun in lexicon.namesakes(thing.noun))
        is_clear = all(map(thing.may_be, rivals)) and thing.realm != "object"
        return f"the {thing.name if is_clear else thing.described(without)}"

    def subject(self, thing: Thing, rng: random.Random) -> str:
        """As `reference`, or now and then "he", "they" or "this dog" if there is no other."""
        if thing.realm == "object" or rng.random() > PRONOUN_SHARE or not self._is_only(thing):
            return self.reference(thing)
        pointed = f"{'these' if thing.plural else 'this'} {thing.name}"
        return rng.choice([pointed, *[_pronoun(thing) or pointed] * 2])

    def owner(self, thing: Thing, rng: random.Random) -> str:
        it = self.subject(thing, rng)
        return {"he": "his", "she": "her"}.get(it, f"{it}'s")

    def _is_only(self, thing: Thing) -> bool:
        kin = [[t for t in s.things if t.realm == thing.realm] for s in self.sentences]
        return all(
            len(things) == 1 and thing.may_be(things[0]) and thing.plural == things[0].plural
            for things in filter(None, kin)
        )


def _pronoun(thing: Thing) -> str:
    if thing.plural:
        return "they" if thing.realm in ("person", "animal") else ""
    return "he" if lexicon.is_a(thing.noun, "male") else "she" * lexicon.is_a(thing.noun, "female")
