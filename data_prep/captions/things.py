"""The things that a sentence names: its noun phrases, with their counts and traits."""

import dataclasses
import re
from collections.abc import Container, Sequence

from data_prep.captions import lexicon
from data_prep.captions.inflection import lemmas, singular, with_article
from data_prep.captions.lexicon import AMOUNTS, NOUNS, NUMBERS, PICTURES, SPELLINGS, TRAIT_OF
from data_prep.captions.words import Word, text_of

SINGULAR_DETERMINERS = lexicon.words("a an this that another each every one")
VAGUE = lexicon.words("several many few various multiple other numerous more different assorted")
# A colour before these is part of a name, or says nothing that one could see.
NOT_COLORED = lexicon.words("bean onion pepper wine juice slice olive")
# "A tree lined road" is no sentence.
FROM_NOUNS = lexicon.words("covered lined filled capped topped shaped colored themed powered sized")
SHAPE_SPELLINGS = SPELLINGS | {"shiny": "metal", "matte": "rubber"}  # as in CLEVR
SHAPE_NAMES = {"thing": "object", "ball": "sphere", "block": "cube"}
INEXACT = lexicon.words("or to than least about almost nearly number - /")  # before a number
KIN = lexicon.words("mother mom parent adult baby male female")  # may be animals, beside one
DENIALS = lexicon.words("no without")


@dataclasses.dataclass(slots=True, eq=False)
class Thing:
    start: int  # of its phrase, with any "a group of"
    end: int
    noun: str  # singular, as the lexicon has it: "tennis racket"
    name: str  # the same in the caption's number
    plural: bool
    modifiers: list[Word] = dataclasses.field(default_factory=list)  # between determiner and name
    determiner: str = ""
    count: int | None = None  # only if the caption states it; "a" does not
    amount: str = ""  # "group" in "a group of people"
    owned: bool = False  # "the man's hat"
    traits: dict[str, str] = dataclasses.field(default_factory=dict)  # color: "black and white"
    predicated: str = ""  # the trait that "is" gives, and the phrase itself does not

    @property
    def realm(self) -> str:
        return lexicon.realm(self.noun)

    @property
    def be(self) -> str:
        return "are" if self.plural else "is"

    @property
    def number(self) -> str:
        """Nouns of the same number can stand in for each other."""
        return "many" if self.plural else "mass" if self.noun in lexicon.MASS_NOUNS else "one"

    @property
    def is_selection(self) -> bool:
        """ "There are two red cubes" picks some out, and says nothing of "the cubes"."""
        return self.realm == "object" and self.count is not None

    @property
    def is_noticed(self) -> bool:
        """Whether captions would mention such a thing, so that their silence means no."""
        if self.noun in lexicon.UNNOTICED or self.noun in lexicon.VAGUE_NOUNS - {"person"}:
            return False
        # A scene of shapes has more than its captions tell.
        return self.realm not in ("", "scenery", "part", "clothing", "jewelry", "object")

    def indefinite(self, phrase: str = "") -> str:
        return with_article(phrase or self.name) if self.number == "one" else phrase or self.name

    def described(self, without: str = "") -> str:
        """The name with its modifiers, less those that tell the trait `without`."""
        kept = [
            word for word in self.modifiers if not without or trait_of(word, self.noun) != without
        ]
        if len(kept) < len(self.modifiers) or (kept and kept[0].tag in (",", "CC", "HYPH")):
            kept = [word for word in kept if trait_of(word)]  # "light", "and" go with the colour
        return f"{text_of(kept)} {self.name}".strip()

    def may_be(self, other: Thing, ignoring: Container[str] = ()) -> bool:
        """Whether nothing that is said of the two tells them apart."""
        return other.noun in lexicon.namesakes(self.noun) and not any(
            values(value).isdisjoint(values(other.traits[trait]))
            for trait, value in self.traits.items()
            if trait not in ignoring and trait in other.traits
        )


def values(trait: str) -> set[str]:
    return set(trait.split(" and "))


def value_of(word: Word, noun: str = "") -> str:
    spellings = SHAPE_SPELLINGS if lexicon.realm(noun) == "object" else SPELLINGS
    return spellings.get(word.lower, word.lower)


def trait_of(word: Word, noun: str = "") -> str:
    return TRAIT_OF.get(value_of(word, noun), "")


def things_in(words: Sequence[Word]) -> list[Thing]:
    """From the tags and the lexicon, which go wrong less often on captions than the tree does."""
    _mend_tags(words)
    of_shapes = _tells_of_shapes(words)
    things: list[Thing] = []
    outer: Thing | None = None
    for head in words:
        if not _is_head(words, head):
            continue
        thing = _thing(words, head, things[-1].end if things else 0, of_shapes)
        if outer and outer.end + 1 == thing.start:
            thing.start, thing.amount = outer.start, outer.noun if outer.noun in AMOUNTS else ""
            if outer.count == 0:
                thing.count = 0
        outer = None
        if _at(words, head.index + 1) == "of" and (thing.noun in AMOUNTS or thing.noun in PICTURES):
            outer = thing
        elif _is_sound(thing, head) and not _is_alternative(words, thing):
            things.append(thing)
    has_animal = any(thing.realm == "animal" for thing in things)
    return [thing for thing in things if not (has_animal and thing.noun in KIN)]


def given_thing(phrase: str) -> Thing:
    """An object word from the user's table, such as "dog" or "2 dogs"."""
    first, _, rest = phrase.partition(" ")
    count = _count(first) if rest else None
    noun = singular(phrase if count is None else rest)
    return Thing(0, 0, noun, noun, noun in lexicon.PLURAL_NOUNS, count=count)


def _at(words: Sequence[Word], index: int) -> str:
    return words[index].lower if 0 <= index < len(words) else ""


def _is_alternative(words: Sequence[Word], thing: Thing) -> bool:
    return any(word.lower == "or" for word in words[max(0, thing.start - 1) : thing.end + 1])


def _tells_of_shapes(words: Sequence[Word]) -> bool:
    """Whether no noun but a shape's occurs, so that a ball is a sphere and not for games."""
    nouns = (singular(word.lower) for word in words if not trait_of(word))
    return all(noun in SHAPE_NAMES or lexicon.realm(noun) in ("", "object") for noun in nouns)


def _mend_tags(words: Sequence[Word]) -> None:
    """A listed noun after an article or an adjective is a noun, whatever the tagger thought."""
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        if word.lower == "up" and "close" in (before.lower, _at(words, word.index - 2)):
            word.tag = "NN"
        elif word.lower in FROM_NOUNS and before.tag == "NN" and after.tag in ("NN", "NNS", "JJ"):
            word.tag, word.dep, before.dep = "JJ", "amod", "npadvmod"
            before.head = word
        elif _is_deed(words, before, word):
            word.tag, before.dep = "VBG" if word.lower.endswith("ing") else "VBZ", "nsubj"
        elif before.tag == "CC" and word.tag == "NN" and word.lower in ("sitting", "standing"):
            word.tag = "VBG"
        elif trait_of(word) and word.lower not in NOUNS and word.tag.startswith("NN"):
            word.tag = "JJ"
        elif not word.tag.startswith("NN") and singular(word.lower) in NOUNS:
            follows = before.lower in ("a", "an", "the") or before.tag == "CD" or trait_of(before)
            modifies = word.tag == "JJ" and after.tag.startswith(("NN", "JJ", "CC", ",", "HYPH"))
            compound = singular(f"{before.lower} {word.lower}") in NOUNS
            ends_name = before.tag == "NN" and word.tag == "JJ"  # "a gemstone pendant"
            if compound or ((follows or ends_name) and not modifies):
                word.tag = "NN" if singular(word.lower) == word.lower else "NNS"


def _is_deed(words: Sequence[Word], before: Word, word: Word) -> bool:
    """The tagger takes "a man surfing" and "a giraffe stands" for compound nouns."""
    if word.dep != "ROOT" or before.dep != "compound" or singular(word.lower) in NOUNS:
        return False
    is_verb = word.lower.endswith("ing") or (word.tag == "NNS" and words[0].lower in ("a", "an"))
    is_agent = lexicon.realm(singular(before.lower)) in ("person", "animal", "vehicle")
    return is_verb and is_agent and "VERB" in lemmas(word.lower)


def _is_head(words: Sequence[Word], word: Word) -> bool:
    if not word.tag.startswith("NN") or word.index + 1 == len(words):
        return word.tag.startswith("NN")
    after = words[word.index + 1]
    if after.tag.startswith(("NN", "HYPH", "POS")):
        return False
    modifies = word.dep in ("compound", "nmod", "npadvmod", "amod") and word.head.index > word.index
    return not (modifies and (after.tag in ("JJ", "CC") or after.dep == "amod"))


def _is_modifier(words: Sequence[Word], word: Word) -> bool:
    after = words[word.index + 1]
    if word.tag.startswith(("NN", "JJ", "HYPH", "POS")) or after.tag == "HYPH":
        return True
    if word.tag in ("CC", ","):  # "black and white"
        before = words[word.index - 1]
        return word.index > 0 and (before.tag in ("JJ", ",") or before.dep in ("amod", "nmod"))
    if word.tag == "RB":
        return word.head is after and after.dep == "amod"
    after_article = _at(words, word.index - 1) in ("a", "an", "the")
    return word.tag.startswith("VB") and (word.dep in ("amod", "compound") or after_article)


def _thing(words: Sequence[Word], head: Word, limit: int, of_shapes: bool) -> Thing:
    start, end = head.index, head.index + 1
    while start > limit and _is_modifier(words, words[start - 1]):
        start -= 1
    while words[start].tag in ("CC", ","):
        start += 1
    name, first = head.lower, head.index
    for size in (3, 2):
        longer = text_of(words[end - size : end]).lower()
        if end - size >= start and singular(longer) in NOUNS:
            name, first = longer, end - size
            break
    modifiers = list(words[start:first])
    owners = [place for place, word in enumerate(modifiers, 1) if word.tag == "POS"]
    noun = singular(name)
    if of_shapes:
        noun = SHAPE_NAMES.get(noun, noun)
    plural = singular(name) != name or head.tag in ("NNS", "NNPS") or noun in lexicon.PLURAL_NOUNS
    thing = Thing(start, end, noun, name, plural, modifiers[max(owners, default=0) :])
    thing.owned = bool(owners)
    _read_determiners(words, thing, limit)
    thing.modifiers = [word for word in thing.modifiers if word.lower not in VAGUE]
    if thing.count == 1:
        thing.modifiers = [w for w in thing.modifiers if w.lower not in ("single", "lone")]
    _read_traits(thing)
    return thing


def _count(word: str) -> int | None:
    return int(word) if re.fullmatch("[1-9][0-9]?", word) else NUMBERS.get(word)


def _read_determiners(words: Sequence[Word], thing: Thing, limit: int) -> None:
    found = []
    while thing.start > limit and words[thing.start - 1].tag in ("DT", "CD", "PRP$", "PDT"):
        thing.start -= 1
        found.append(words[thing.start])
    if thing.owned:
        return
    thing.determiner = found[-1].lower if found else ""
    thing.owned = any(word.tag == "PRP$" for word in found)
    numbers = [_count(word.lower) for word in found if word.tag == "CD"]
    untraited = [word.lower for word in thing.modifiers if not trait_of(word)]
    if untraited in (["single"], ["lone"]):  # but not "a single engine plane"
        numbers.append(1)
    before = _at(words, thing.start - 1)
    inexact = before in INEXACT or (before == "over" and thing.start == 1)
    if before in DENIALS or thing.determiner in DENIALS:
        thing.count = 0
    elif len(numbers) == 1 and (numbers[0] != 1) == thing.plural and not inexact:
        thing.count = numbers[0]


def _read_traits(thing: Thing) -> None:
    for word, after in zip(thing.modifiers, [*thing.modifiers[1:], None], strict=False):
        if not (trait := trait_of(word, thing.noun)):
            continue
        # In "red-haired" and "white tiled" the word describes something else.
        if after and re.fullmatch(r"-|(?!colou?red|striped|red)\w+ed", after.lower):
            thing.traits.pop(trait, None)
            return
        value = value_of(word, thing.noun)
        if trait == "color" and trait in thing.traits:
            value = f"{thing.traits[trait]} and {value}"
        thing.traits[trait] = value
    if thing.noun in NOT_COLORED or thing.realm == "person":
        thing.traits.pop("color", None)


def _is_sound(thing: Thing, head: Word) -> bool:
    """Leaves out names, misspellings, abstractions, and verbs that were tagged as nouns."""
    if thing.noun == "top" and thing.traits:  # "a black cotton top"
        return True
    if thing.noun in lexicon.ABSTRACT_NOUNS or thing.noun in lexicon.SPORTS - {"frisbee"}:
        return False
    if thing.plural and thing.determiner in SINGULAR_DETERMINERS:  # "a giraffe stands"
        return any(word in ("few", "couple") for word in (c.lower for c in head.children))
    if thing.noun in NOUNS:
        return True
    known = lemmas(head.lower)
    if "VERB" in known and (thing.plural or head.lower.endswith("ing") or not thing.determiner):
        return False
    return "NOUN" in known and "ADJ" not in known and head.text.islower()
