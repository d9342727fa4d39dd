"""What a sentence says of its things, and what all the captions of an image say together."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from data_prep.captions import lexicon
from data_prep.captions.inflection import singular, verb_lemma
from data_prep.captions.records import Caption
from data_prep.captions.roles import Event, core, events_in
from data_prep.captions.things import Thing, given_thing, things_in, trait_of, value_of
from data_prep.captions.words import Word

OPENING = re.compile(r"((there|this|here|it) (is|are|'s)|(the|this) \w+ (shows|has|contains))?")
COPULA = re.compile(r"((that|which|who) )?(is|are) ")
LIGHT_VERBS = lexicon.words("get take make give")  # in "getting relief" no thing is got
HEDGES = lexicon.words("not n't never if maybe perhaps might would could like or either neither")


class Action(NamedTuple):
    """The man (subject) is "sitting on" (predicate) the bench (target)."""

    subject: Thing
    verb: str  # a participle, or empty for "is"
    preposition: str = ""
    target: Thing | None = None
    lemma: str = ""
    passive: bool = False

    @property
    def predicate(self) -> str:
        return f"{self.verb} {self.preposition}".strip()


class Sentence:
    def __init__(self, caption: Caption, words: list[Word]):
        self.caption, self.words = caption, words
        self.things = things_in(words)
        self.events = list(events_in(words))
        self.topic = self._topic()
        # Templates state things flatly, so they keep away from doubt and denial.
        self.is_plain = not any(word.lower in HEDGES for word in words)
        self.actions: list[Action] = []
        if self.is_plain:
            self._read_predicated_traits()
            self.actions = [*self._placing(), *self._actions()]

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

    def _placing(self) -> Iterator[Action]:
        """ "A cat on a bed". Only after the topic is it certain what the preposition belongs to."""
        if self.topic and self.topic.count != 0 and len(self.things) > 1:
            target = self.things[1]
            link = COPULA.sub("", self._between(self.topic.end, target.start), count=1)
            if link == "in" and target.realm == "clothing" and self.topic.realm == "person":
                yield Action(self.topic, "wearing", "", target, "wear")
            elif link == "in" and target.amount:
                return  # to be in a crowd of people is not to be in the people
            elif link in lexicon.PLACE_PREPOSITIONS and target.realm != "clothing":
                yield Action(self.topic, "", link, target)

    def _actions(self) -> Iterator[Action]:
        ending = {thing.end - 1: thing for thing in self.things if thing.count != 0}

        def thing_at(noun: Word | None) -> Thing | None:
            return ending.get(core(noun).index) if noun else None

        for event in self.events:
            subject = thing_at(event.subject)
            if not subject or not _is_happening(event):
                continue
            action = Action(subject, event.participle, lemma=event.lemma, passive=event.passive)
            if event.object:
                target = thing_at(event.object)
                if target and (target.realm or event.lemma not in LIGHT_VERBS):
                    yield action._replace(target=target)
                continue
            for _, preposition, start, noun in event.complements[:1]:
                follows = start <= event.verb.index + 1 + bool(event.particle)
                if follows and (target := thing_at(noun)):
                    yield action._replace(preposition=preposition, target=target)


def _is_happening(event: Event) -> bool:
    intended = any(verb_lemma(word) != "be" for word in event.auxiliaries)  # "to hit", "will eat"
    return not intended and event.lemma not in lexicon.STATIVE_VERBS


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
