"""Template questions about colour, material, who does what, and where."""

import random
from collections.abc import Iterator

from data_prep.captions import lexicon
from data_prep.captions.facts import Action, Picture, Sentence
from data_prep.captions.records import Asked
from data_prep.captions.setting import settings_of
from data_prep.captions.things import Thing, values

COLORING = ("What color {be} {it}?", "What color {be} {it}?", "What is the color of {it}?")


def template_questions(picture: Picture, rng: random.Random) -> Iterator[Asked]:
    for sentence, thing in picture.mentions():
        if thing.count != 0 and not thing.is_selection:
            yield from _traits(thing, sentence, picture, rng)
    for sentence in picture.sentences:
        for action in sentence.actions:
            yield from _roles(action, sentence, picture, rng)
        for deed in sentence.deeds:
            question = f"What {deed.subject.be} {picture.subject(deed.subject, rng)} doing?"
            yield Asked(sentence.caption, question, deed.text.replace(" a ", " "), "object")
    for caption, aspect, value in settings_of(picture, rng):
        if aspect.questions:
            yield Asked(caption, rng.choice(aspect.questions), value, "setting")


def _traits(
    thing: Thing, sentence: Sentence, picture: Picture, rng: random.Random
) -> Iterator[Asked]:
    def is_settled(trait: str) -> bool:
        if trait not in thing.traits:
            return False
        mine = values(thing.traits[trait])
        return all(mine & values(other) for other in picture.values_for(thing, trait))

    caption = sentence.caption
    if is_settled("color") and thing.traits["color"].count(" and ") < 2:
        it = picture.reference(thing, without="color")
        if thing.realm == "clothing" and (wearer := _wearer(thing, sentence)):
            it = rng.choice([it, f"{picture.owner(wearer, rng)} {thing.name}"])
        question = rng.choice(COLORING).format(be=thing.be, it=it)
        yield Asked(caption, question, thing.traits["color"], "color")
    if is_settled("material") and thing.realm not in ("place", "person", "animal", "food"):
        it = picture.reference(thing, without="material")
        forms = [f"What {thing.be} {it} made of?", f"What material {thing.be} {it}?"]
        yield Asked(caption, rng.choice(forms), thing.traits["material"], "object")
    if is_settled("size") and thing.realm == "object":
        it = picture.reference(thing, without="size")
        yield Asked(caption, f"What size {thing.be} {it}?", thing.traits["size"], "object")


def _wearer(clothing: Thing, sentence: Sentence) -> Thing | None:
    worn = (a for a in sentence.actions if a.target is clothing and a.lemma == "wear")
    return next((action.subject for action in worn if not action.subject.plural), None)


def _roles(
    action: Action, sentence: Sentence, picture: Picture, rng: random.Random
) -> Iterator[Asked]:
    def is_answer(thing: Thing) -> bool:
        return not sentence.is_listed(thing) and sentence.after(thing) != "of"

    subject, target, caption = action.subject, action.target, sentence.caption
    it, be = picture.subject(subject, rng), subject.be
    if target.noun != "object" and is_answer(target):
        is_location = _is_location(action)
        if is_location:
            question = f"Where {be} {it} {rng.choice([action.verb, ''])}".strip()
            yield Asked(caption, f"{question}?", target.name, "location")
        if not is_location or (action.verb and target.realm != "place"):
            wh = "Who" if target.realm == "person" else "What"
            yield Asked(caption, f"{wh} {be} {it} {action.predicate}?", target.name, "object")
    is_own_part = target.owned and target.realm == "part"
    if is_answer(subject) and subject.noun not in lexicon.VAGUE_NOUNS and not is_own_part:
        wh = "Who" if subject.realm == "person" else "What"
        is_still = action.lemma in lexicon.POSTURES and action.preposition and wh == "What"
        predicate = action.preposition if is_still and rng.random() < 0.5 else action.predicate
        question = f"{wh} is {predicate} {mention(action, picture)}?"
        yield Asked(caption, question, subject.name, "object")


def mention(action: Action, picture: Picture) -> str:
    """The target as a question has it: "on the bench", but "wearing a hat"."""
    is_new = action.lemma == "wear" or (action.passive and action.preposition in ("with", "in"))
    is_new |= action.lemma in ("do", "make", "take", "play", "get") and not action.preposition
    if is_new and action.target.realm != "place":
        bare = action.lemma == "play" and action.target.noun in lexicon.SPORTS
        return action.target.name if bare else action.target.indefinite()
    return picture.reference(action.target)


def _is_location(action: Action) -> bool:
    """As in COCO-QA, the answer is a place, a scene or a container."""
    realm = action.target.realm
    if action.lemma in ("look", "cover", "dress", "wrap", "work", "stare"):
        return False
    if action.preposition in ("in", "inside", "inside of", "within"):
        return realm not in ("", "person", "animal", "part", "clothing", "food", "equipment")
    return action.preposition in ("on", "at") and realm in ("place", "furniture")
