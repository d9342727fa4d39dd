"""What captions claim, each claim as a yes/no question with one word left open."""

import dataclasses
import random
from collections.abc import Container, Iterator

from data_prep.captions import lexicon
from data_prep.captions.counts import counted, is_alone
from data_prep.captions.facts import Action, Deed, Picture, Sentence
from data_prep.captions.records import Caption
from data_prep.captions.setting import settings_of
from data_prep.captions.templates import mention
from data_prep.captions.things import Thing, trait_of, value_of, values

CLAIMS_PER_SENTENCE = 3
PRESENCE_SHARE = 0.5  # of the things after the first, which would crowd out all other claims
EXISTENCE_SHARE = 0.5  # of traits are asked as "Is there a red bus?" and not "Is the bus red?"
HAVING_SHARE = 0.3  # of what is held or worn is asked as "Does he have a kite?"
WORN = ("clothing", "jewelry")  # noticed where they are the subject, as in a shop
APART = ("place", *WORN)  # are exchanged only among themselves
NOTICED_CLOTHES = lexicon.words("hat tie dress suit helmet")
MOVEMENTS = lexicon.words("walk run jump fly ride skate drink")  # go unsaid beside other deeds
OPPOSITES = {
    "left of": "sides",
    "right of": "sides",
    "to the left of": "sides at length",
    "to the right of": "sides at length",
    "on the left side of": "sides in full",
    "on the right side of": "sides in full",
    "behind": "depth",
    "in front of": "depth",
    "on top of": "height",
    "under": "height",
}
NUMBER_WORDS = list(lexicon.NUMBERS)


@dataclasses.dataclass(slots=True, eq=False)
class Claim:
    caption: Caption
    context: tuple[str, ...]  # only claims with the same context exchange words
    word: str
    text: str  # the word as it goes into the wording: "a kite"
    possible: Container[str]  # the words that may be true of this picture too
    wording: str  # with {} for the word


def claims_of(picture: Picture, rng: random.Random) -> Iterator[Claim]:
    seen = set()

    def new(claims: list[Claim], most: int) -> Iterator[Claim]:
        claims = [claim for claim in claims if (claim.context, claim.word) not in seen]
        for claim in rng.sample(claims, min(most, len(claims))):
            if (claim.context, claim.word) not in seen:
                seen.add((claim.context, claim.word))
                yield claim

    for sentence in picture.sentences:
        if sentence.is_plain:
            yield from new(list(_Claims(sentence, picture, rng)), CLAIMS_PER_SENTENCE)
    for caption, aspect, value in settings_of(picture, rng):
        possible = aspect.compatible if value in aspect.compatible else {value}
        yield Claim(caption, (*aspect.cues,), value, value, possible, rng.choice(aspect.wordings))
    given = [
        _presence(thing, picture, picture.captions[0], False, rng)
        for thing in picture.given
        if thing.count != 0
    ]
    yield from new(given, len(given))


def _is(be: str, subject: str, rest: str) -> str:
    return f"{be.capitalize()} {subject} {rest}?"


def _does(thing: Thing, subject: str, rest: str) -> str:
    return f"{'Do' if thing.plural else 'Does'} {subject} {rest}?"


def _leads(thing: Thing, trait: str) -> bool:
    """Size comes before any other trait: "a large red cube"."""
    return trait == thing.predicated and any(trait_of(w) == "size" for w in thing.modifiers[:1])


def _there(thing: Thing, rest: str) -> str:
    return _is(thing.be, "there", rest if thing.number == "one" else f"any {rest}")


def _presence(
    thing: Thing, picture: Picture, caption: Caption, is_topic: bool, rng: random.Random
) -> Claim:
    wordings = [
        _there(thing, "{}"),
        _there(thing, "{}"),
        _there(thing, "{} in the picture"),
        "Do you see {}?",
    ]
    if is_topic or lexicon.is_a(thing.noun, "room"):
        wordings += [_is(thing.be, "these" if thing.plural else "this", "{}")] * 2
        if thing.number == "one":
            wordings.append("Does this look like {}?")
    context = ("presence", thing.number, thing.realm if thing.realm in APART else "")
    wording = rng.choice(wordings)
    return Claim(caption, context, thing.noun, thing.indefinite(), picture.possible, wording)


@dataclasses.dataclass
class _Claims:
    """All that one sentence claims."""

    sentence: Sentence
    picture: Picture
    rng: random.Random

    def __iter__(self) -> Iterator[Claim]:
        for thing in self.sentence.things:
            if thing.count == 0:
                continue
            is_topic = thing is self.sentence.topic
            is_noticed = thing.is_noticed or (is_topic and thing.realm in WORN)
            if is_noticed and (is_topic or self.rng.random() < PRESENCE_SHARE):
                is_topic &= not self.sentence.is_listed(thing)
                yield _presence(thing, self.picture, self.sentence.caption, is_topic, self.rng)
            yield from self._traits(thing)
            yield from self._count(thing)
        for action in self.sentence.actions:
            yield from self._nouns(action)
            yield from self._opposites(action)
        for deed in self.sentence.deeds:
            yield from self._deed(deed)
        yield from self._belonging()

    def _claim(
        self, context: tuple[str, ...], word: str, text: str, possible: Container[str], how: str
    ) -> Claim:
        return Claim(self.sentence.caption, context, word, text, possible, how)

    def _traits(self, thing: Thing) -> Iterator[Claim]:
        for trait, value in thing.traits.items():
            if " and " in value or thing.is_selection:
                continue
            if trait in lexicon.RELATIVE_TRAITS and thing.realm != "object":
                continue
            possible = set().union(*map(values, self.picture.values_for(thing, trait)))
            if thing.realm != "object":  # a colour that no noun got may still be this one's
                possible |= {lexicon.SPELLINGS.get(word, word) for word in self.picture.words}
            possible.update(*(close for close in lexicon.CLOSE_VALUES if close & possible))
            said = (w.lower for w in thing.modifiers if value_of(w, thing.noun) == value)
            is_made = trait == "material" and thing.realm != "object"
            text = value if is_made else next(said, value)
            rest = thing.described(without=trait)
            # Of several shapes, only "the cube is red" rules out that there is a blue one.
            is_only = trait == thing.predicated if thing.realm == "object" else rest == thing.name
            if is_only and self.rng.random() < EXISTENCE_SHARE:
                size, space, rest = rest.partition(" ") if _leads(thing, trait) else ("", "", rest)
                phrase = f"{size}{space}{{}} {rest}"
                wording = _there(thing, thing.indefinite(phrase))
            else:
                it = self.picture.reference(thing, without=trait)
                wording = _is(thing.be, it, "made of {}" if is_made else "{}")
            kind = thing.noun if trait in ("color", "material") else thing.realm
            yield self._claim((trait, kind), value, text, possible, wording)

    def _count(self, thing: Thing) -> Iterator[Claim]:
        things = counted(thing, self.sentence, self.picture)
        if things and thing.count and 1 < thing.count < len(NUMBER_WORDS):
            word = NUMBER_WORDS[thing.count]
            wording = _is("are", "there", f"{{}} {things}")
            yield self._claim(("count", thing.realm), word, word, {word}, wording)
        if thing is self.sentence.topic and thing.realm in ("animal", "vehicle"):
            word = "more than" if thing.plural else "only"
            if thing.plural or is_alone(thing, self.picture):
                wording = f"Is there {{}} one {thing.noun}?"
                yield self._claim(("several", thing.noun), word, word, {word}, wording)

    def _deed(self, deed: Deed) -> Iterator[Claim]:
        if deed.word not in MOVEMENTS:
            wording = _is(deed.subject.be, self.picture.subject(deed.subject, self.rng), "{}")
            context = ("deed", deed.subject.realm)
            yield self._claim(context, deed.word, deed.text, self.picture.possible, wording)

    def _belonging(self) -> Iterator[Claim]:
        owner, thing = self.sentence.topic, self.sentence.belonging
        if owner and thing and (thing.is_noticed or thing.noun in NOTICED_CLOTHES):
            wording = _does(owner, self.picture.subject(owner, self.rng), "have {}")
            context, text = ("belonging", owner.realm), thing.indefinite()
            yield self._claim(context, thing.noun, text, self.picture.possible, wording)

    def _nouns(self, action: Action) -> Iterator[Claim]:
        """An adversarial noun takes the place of the subject or of the target."""
        subject, target, possible = action.subject, action.target, self.picture.possible
        if subject.is_noticed:
            rest = f"{{}} {action.predicate} {mention(action, self.picture)}"
            context: tuple[str, ...] = ("subject", subject.number, subject.realm, action.verb)
            text = subject.indefinite()
            yield self._claim(context, subject.noun, text, possible, _there(subject, rest))
        is_worn = action.lemma == "wear" and target.noun in NOTICED_CLOTHES
        if target.is_noticed or is_worn:
            it = self.picture.subject(subject, self.rng)
            wording = _is(subject.be, it, f"{action.predicate} {{}}")
            is_had = action.predicate in ("holding", "carrying", "wearing")
            if is_had and target.realm != "person" and self.rng.random() < HAVING_SHARE:
                wording = _does(subject, it, "have {} on" if is_worn else "have {}")
            context = ("target", subject.realm, action.predicate)
            bare = action.lemma == "play" and target.noun in lexicon.SPORTS
            text = target.name if bare else target.indefinite()
            if target.realm == "place" and target.determiner == "the":
                text = f"the {target.name}"
            yield self._claim(context, target.noun, text, possible, wording)

    def _opposites(self, action: Action) -> Iterator[Claim]:
        subject, it = action.subject, self.picture.subject(action.subject, self.rng)
        posture = lexicon.POSTURES.get(action.lemma)
        if posture and subject.realm in ("person", "animal") and " " not in action.verb:
            possible = {lexicon.POSTURES.get(verb, "") for verb in self.picture.verbs}
            for alike in ({"stand", "walk"}, {"sit", "lie"}):
                possible |= alike if alike & possible else set()
            text = "lying down" if posture == "lie" else action.verb
            wording = _is(subject.be, it, "{}")
            yield self._claim(("posture", subject.realm), posture, text, possible, wording)
        if axis := OPPOSITES.get(word := action.preposition):
            wording = _is(subject.be, it, f"{{}} {self.picture.reference(action.target)}")
            yield self._claim((axis, subject.realm), word, word, {word}, wording)
