"""Semantic roles from the dependency parse: who does what to what, where and when.

The paper uses a trained QA-SRL parser, which is no longer to be had.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from data_prep.captions import lexicon
from data_prep.captions.inflection import singular, verb_form, verb_lemma
from data_prep.captions.lexicon import AMOUNTS, NOUNS, PICTURES, PLACE_PREPOSITIONS, TIMES
from data_prep.captions.words import Word

PEOPLE = lexicon.words("i you he she we they him her us someone somebody everyone who group")
RELATIVES = lexicon.words("who which that whom")
CLAUSES = ("acl", "relcl", "advcl", "ccomp", "parataxis", "appos", "dep")
# Only people and animals do these, whichever noun the parser hung them on.
DEEDS = lexicon.words(
    "hold wear ride play eat look watch talk walk smile pose carry use take cut swing throw catch "
    "hit jump ski surf skateboard drink prepare make do try work sleep read brush feed pet graze "
    "get wait run kick serve perform enjoy stare cook face"
)
MINDFUL_DEEDS = DEEDS - lexicon.words("hold carry use take make do get wait run serve cook face")
LIFELESS = ("clothing", "furniture", "item", "equipment", "food", "container", "scenery", "place")
REPORTING_VERBS = lexicon.words(
    "say read state report announce claim believe think know add note suggest explain indicate"
)
INTENDING_VERBS = lexicon.words("try attempt prepare want wait learn plan pretend begin start hope")
UNACCOMPANIED_VERBS = lexicon.words("show see picture display use wear have")  # take no "with"
# All that happens to people in pictures. Any other passive of theirs is a wrong parse, or news.
PASSIVES_OF_PEOPLE = lexicon.words(
    "dress seat gather surround cover wrap pull tow hold carry line crouch bend huddle follow feed"
)
OF_THE_PHOTOGRAPH = lexicon.words("take see show picture isolate photograph")
PRESENT = lexicon.words("is are 's 're am be being to")
MEALS = lexicon.words("meal breakfast lunch dinner")
# One can lay a head or walk a dog, but not sit a bench.
OBJECTS_OF_MOTION: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("sit", "stand", "lie", "lay", "go", "pose"), ("part",)),
    "walk": ("animal", "vehicle"),
}
IDIOMS = lexicon.words("take_place take_part take_care make_way have_fun set_sun")
TIME_LINKS = lexicon.words("during after before since until while when")
# "On" in "sitting on a bench" is a place, but not in "talking on a phone".
BOUND_PREPOSITIONS = {
    "at": lexicon.words("look stare smile swing point gaze laugh glance bark"),
    "on": lexicon.words(
        "talk work chew feed focus put try turn type munch nibble snack speak wait"
    ),
    "in": lexicon.words("dress cover wrap participate engage cut clothe smother coat"),
    "into": lexicon.words("bite cut turn look stare make"),
    "over": lexicon.words("look"),
}


class Complement(NamedTuple):
    role: str  # where, when, or what
    preposition: str  # perhaps of several words
    start: int  # of the preposition
    noun: Word


@dataclasses.dataclass(slots=True)
class Event:
    verb: Word
    lemma: str
    particle: str
    passive: bool
    negated: bool
    auxiliaries: list[str]  # none for a bare participle
    subject: Word | None
    object: Word | None
    complements: list[Complement]

    @property
    def is_in_view(self) -> bool:
        """Whether a picture can show it, unlike what has happened or will."""
        if not PRESENT.issuperset(self.auxiliaries):
            return False
        if not self.passive:  # in a caption, a bare past tense is a wrong parse or a story
            return bool(self.auxiliaries) or self.verb.tag not in ("VBD", "VBN")
        if self.subject and is_person(self.subject):
            return self.lemma in PASSIVES_OF_PEOPLE
        return self.lemma not in OF_THE_PHOTOGRAPH

    @property
    def participle(self) -> str:
        """As in "is holding" and "is parked"."""
        is_one = self.passive or self.verb.tag == "VBG"
        form = self.verb.lower if is_one else verb_form(self.lemma, "VBG")
        return f"{form} {self.particle}".strip()


def events_in(words: Sequence[Word]) -> Iterator[Event]:
    for verb in words:
        if not _is_predicate(words, verb):
            continue
        auxiliaries = [c.lower for c in verb.children if c.dep in ("aux", "auxpass")]
        direct = verb.child("dobj")
        perfect = any(verb_lemma(word) == "have" for word in auxiliaries)
        passive = verb.tag == "VBN" and (bool(verb.child("auxpass")) or not (perfect or direct))
        if verb.tag == "VBD" and not direct and _is_participle(verb):
            passive = True
        if "to" in auxiliaries and not verb.head.tag.startswith("VB"):  # "a day to sit outside"
            continue
        complements = list(_complements(words, verb))
        particle = verb.child("prt")
        if particle and direct and particle.lower == "down" and _realm(direct) == "place":
            complements.insert(0, Complement("where", "down", particle.index, direct))
            particle = direct = None
        if direct and (direct.index < verb.index or not direct.tag.startswith(("NN", "PRP", "CD"))):
            direct = verb.head if verb.dep == "relcl" and direct.lower in RELATIVES else None
        event = Event(
            verb,
            verb_lemma(verb.lower),
            particle.lower if particle else "",
            passive,
            verb.child("neg") is not None,
            auxiliaries,
            _subject(verb),
            direct,
            complements,
        )
        if _makes_sense(event):
            yield event


def _makes_sense(event: Event) -> bool:
    lemma, direct = event.lemma, event.object
    if lemma in lexicon.POSTURES and event.particle in ("on", "in"):
        return False  # the parser has taken a preposition for a particle
    if direct and lemma in OBJECTS_OF_MOTION and _realm(direct) not in OBJECTS_OF_MOTION[lemma]:
        return False  # the caption has lost a preposition
    if direct and f"{lemma} {direct.lower}" in IDIOMS:
        return False
    is_lifeless = event.subject is not None and _realm(event.subject) in LIFELESS
    return event.passive or not (is_lifeless and lemma in MINDFUL_DEEDS)


def span(word: Word) -> tuple[int, int]:
    places = [below.index for below in word.subtree()]
    return min(places), max(places) + 1


def clauses(verb: Word) -> Iterator[tuple[str, Word]]:
    """The roles that are whole clauses: what is said, what is to be done, and when."""
    for child in verb.children:
        if not child.tag.startswith("VB"):
            continue
        link = child.child("mark", "advmod", "aux")
        if child.dep == "ccomp" and verb_lemma(verb.lower) in REPORTING_VERBS:
            yield "said", child
        elif child.dep == "xcomp" and link and link.lower == "to" and not verb.child("dobj"):
            if verb_lemma(verb.lower) in INTENDING_VERBS:
                yield "intended", child
        elif child.dep == "advcl" and link and link.lower in TIME_LINKS:
            yield "when", child


def phrase(words: Sequence[Word], noun: Word, verb: Word) -> tuple[int, int]:
    """The span of an argument: its subtree, up to any clause and on one side of the verb."""
    while singular(noun.lower) in PICTURES and (inner := _after_of(noun)):
        noun = inner
    start, end = span(noun)
    for word in noun.subtree():
        is_clause = word.dep in CLAUSES or (word.dep == "conj" and word.tag.startswith("VB"))
        if word.index > noun.index and (is_clause or word is verb or _is_aside(words, word)):
            end = min(end, max(noun.index + 1, span(word)[0]))
    if noun.index < verb.index:
        end = min(end, verb.index)
    else:
        start = max(start, verb.index + 1)
    while end - 1 > noun.index and words[end - 1].tag in (",", ".", ":", "CC", "IN", "HYPH", "``"):
        end -= 1
    while start < noun.index and words[start].tag in (",", ":", "CC", "``", "''"):
        start += 1
    return start, end


def _is_aside(words: Sequence[Word], word: Word) -> bool:
    """Of "with food on her face" the parser often gives a noun only the first half."""
    if word.lower != "with":
        return False
    following = words[span(word)[1] :]
    is_cut = bool(following) and following[0].tag in ("IN", "RP", "RB")
    return is_cut or any(below.tag in ("PRP", "PRP$") for below in word.subtree())


def core(noun: Word) -> Word:
    """The people in "a picture of a group of people"."""
    name = singular(noun.lower)
    inner = _after_of(noun) if name in AMOUNTS or name in PICTURES else None
    return core(inner) if inner else noun


def is_person(noun: Word) -> bool:
    name = core(noun).lower
    return name in PEOPLE or _realm(noun) == "person" or name.endswith(("ist", "ists", "men"))


def _realm(noun: Word) -> str:
    return lexicon.realm(singular(core(noun).lower))


def _after_of(noun: Word) -> Word | None:
    return next((c.child("pobj") for c in noun.children if c.lower == "of"), None)


def _is_predicate(words: Sequence[Word], verb: Word) -> bool:
    if not verb.tag.startswith("VB") or verb_lemma(verb.lower) in ("", "be"):
        return False
    if any(
        c.dep.startswith("aux") and verb_lemma(c.lower) in lexicon.POSTURES for c in verb.children
    ):
        return False  # "sit opened"
    if verb.dep not in ("ROOT", "acl", "relcl", "advcl", "conj", "xcomp", "ccomp", "pcomp"):
        return False
    before, after = words[verb.index - 1], words[min(verb.index + 1, len(words) - 1)]
    if (
        "HYPH" in (before.tag, after.tag)
        or before.lower in ("a", "an", "the")
        or after.lower == "of"
    ):
        return False
    if verb.tag == "VBG" and verb.lower in NOUNS and before.tag == "IN":  # "of building windows"
        return False
    if verb.tag in ("VB", "VBP") and not verb.child("aux"):  # "a bathroom stall with ..."
        subject = _subject(verb)
        return subject is not None and (core(subject).tag != "NN" or bool(subject.child("conj")))
    if verb.tag == "VBZ" and singular(verb.lower) in NOUNS and (subject := verb.child("nsubj")):
        return subject.tag != "NNS" and subject.child("det", "poss") is not None  # "train tracks"
    return True


def _is_participle(verb: Word) -> bool:
    """Captions seldom use the past tense: "a bus parked on a street" has no finite verb."""
    same_form = verb.lower == verb_form(verb_lemma(verb.lower), "VBN")
    return same_form and verb.child("prep", "agent") is not None


def _subject(verb: Word) -> Word | None:
    subject = verb.child("nsubj", "nsubjpass")
    if verb.dep in ("acl", "relcl") and (subject is None or subject.lower in RELATIVES):
        subject = _doer(verb, verb.head)
    elif subject is None and verb.dep in ("conj", "advcl", "xcomp", "pcomp"):
        above = verb.head.head if verb.dep == "pcomp" else verb.head
        if above.tag.startswith("VB"):
            controller = above.child("dobj") if verb.dep == "xcomp" and verb.child("aux") else None
            subject = controller or above.child("attr") or _subject(above)
        elif above.dep == "ROOT" and verb.tag == "VBG":
            subject = above
    is_noun = subject and subject.tag.startswith(("NN", "PRP", "CD"))
    return subject if is_noun else None


def _doer(verb: Word, noun: Word) -> Word | None:
    """In "a man in a suit holding a cup" it is the man, though the suit is nearer."""
    outer = noun
    while outer.dep in ("pobj", "prep", "dobj", "conj", "advmod") and not outer.tag.startswith("V"):
        outer = outer.head
    if outer.tag.startswith("VB"):
        outer = _subject(outer) or noun
    if outer is noun or core(outer) is noun:
        return outer
    if verb.tag != "VBG" or verb.dep == "relcl" or _realm(noun) in ("person", "animal"):
        return noun
    lemma = verb_lemma(verb.lower)
    if _realm(outer) in ("person", "animal"):
        is_worn = _realm(noun) in ("clothing", "part", "place", "furniture", "scenery")
        return outer if lemma in DEEDS or is_worn or lemma in ("stand", "sit") else None
    return None if lemma in DEEDS else noun


def _complements(words: Sequence[Word], verb: Word) -> Iterator[Complement]:
    for child in verb.children:
        if child.dep == "npadvmod" and singular(child.lower) in TIMES:  # "last week"
            yield Complement("when", "", span(child)[0], child)
        if child.dep not in ("prep", "agent", "advmod", "dative"):
            continue
        inner = child if child.child("pobj") else child.child("prep")  # "next to", "out of"
        if not inner or not (noun := inner.child("pobj")) or not child.index < noun.index:
            continue
        preposition = " ".join(word.lower for word in words[child.index : inner.index + 1])
        if deeper := _after_of(noun):  # "in front of"
            longer = " ".join(word.lower for word in words[child.index : deeper.head.index + 1])
            if longer in PLACE_PREPOSITIONS:
                preposition, noun = longer, deeper
        role = _role(verb, preposition, noun) if noun.tag.startswith(("NN", "CD")) else ""
        if role and (role != "what" or _completes(verb, child, noun)):
            yield Complement(role, preposition, child.index, noun)


def _completes(verb: Word, preposition: Word, noun: Word) -> bool:
    """Captions end in loose additions, as in "... at a zoo with plants", which the verb gets."""
    before = [c for c in verb.children if verb.index < c.index < preposition.index]
    if preposition.index < verb.index or any(c.dep in ("prep", "punct", "advmod") for c in before):
        return preposition.dep == "agent"
    if preposition.lower != "with":
        return True
    is_aside = any(word.tag == "PRP" or word.lower == "background" for word in noun.subtree())
    return not is_aside and verb_lemma(verb.lower) not in UNACCOMPANIED_VERBS


def _role(verb: Word, preposition: str, noun: Word) -> str:
    name, lemma = singular(noun.lower), verb_lemma(verb.lower)
    if preposition in ("after", "before") and name in NOUNS and name not in MEALS:
        return "what" if preposition == "after" else "where"  # "chasing after a frisbee"
    if name in TIMES or preposition in TIME_LINKS:
        return "when" if preposition not in ("for", "of", "with", "like") else ""
    if noun.tag == "CD":
        return "when" if len(noun.text) == 4 and noun.text.isdecimal() else ""
    is_free = verb.child("dobj") and lemma not in ("swing", "point", "cut")  # "put it on a plate"
    if lemma in BOUND_PREPOSITIONS.get(preposition, ()) and not is_free:
        return "what" if _realm(noun) != "place" or lemma in ("look", "stare") else "where"
    if preposition == "by" and verb.tag in ("VBN", "VBD") and lemma not in ("park", "stop", "dock"):
        return "what"
    if preposition in PLACE_PREPOSITIONS:
        worn = preposition == "in" and _realm(noun) == "clothing"
        idiom = name not in NOUNS and not noun.child("det", "poss") and noun.tag == "NN"
        held = preposition == "by" and _realm(noun) == "part"  # "by the arm"
        return "" if worn or idiom or held or lemma in lexicon.STATIVE_VERBS else "where"
    return "what" if preposition in ("with", "from", "to", "for", "about", "out of") else ""
