"""True sentences about a scene, worded as captions and never as its questions are."""

import random
from collections.abc import Sequence

from data_prep.scenes.wording import SYNONYMS
from data_prep.scenes.world import ATTRIBUTES, RELATIONS, Scene, SceneObject

NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
Description = dict[str, str]  # some of an object's attributes


def caption_scene(scene: Scene, rng: random.Random) -> list[str]:
    """Five captions, as COCO has."""
    sentences = (write(scene, rng) for write in (_count, _count, _colour, _colour, _relation))
    return [f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences]


def _count(scene: Scene, rng: random.Random) -> str:
    # Now and then of things drawn at random, which are often absent.
    imagined = {attribute: rng.choice(values) for attribute, values in ATTRIBUTES.items()}
    wanted = _some_of(imagined if rng.random() < 0.3 else rng.choice(scene["objects"]), 0.4, rng)
    count = len(_matching(scene, wanted))
    things = f"{NUMBERS[count]} {_words(wanted, rng)}{'' if count == 1 else 's'}"
    there = "there is" if count == 1 else "there are"
    return f"{rng.choice([there, there, 'the picture shows'])} {things}"


def _colour(scene: Scene, rng: random.Random) -> str:
    for thing in rng.sample(scene["objects"], len(scene["objects"])):
        for share in (0.5, 1.0):
            known = _some_of(thing, share, rng)
            known.pop("color", None)
            if len(_matching(scene, known)) == 1:
                return f"the {_words(known, rng)} is {thing['color']}"
    return _relation(scene, rng)


def _relation(scene: Scene, rng: random.Random) -> str:
    places = scene["relationships"]
    relation, anchor, other = rng.choice(
        [(r, i, j) for r in RELATIONS for i, others in enumerate(places[r]) for j in others]
    )
    first, second = (_words(_some_of(scene["objects"][i], 0.75, rng), rng) for i in (other, anchor))
    where = rng.choice(SYNONYMS.get(relation, (relation,)))
    return f"{_article(first)} {first} is {where} {_article(second)} {second}"


def _some_of(thing: SceneObject, share: float, rng: random.Random) -> Description:
    return {attribute: thing[attribute] for attribute in ATTRIBUTES if rng.random() < share}


def _matching(scene: Scene, wanted: Description) -> Sequence[SceneObject]:
    return [thing for thing in scene["objects"] if wanted.items() <= thing.items()]


def _words(description: Description, rng: random.Random) -> str:
    values = [*description.values(), *["thing"] * ("shape" not in description)]
    return " ".join(rng.choice(SYNONYMS.get(value, (value,))) for value in values)


def _article(words: str) -> str:
    return "an" if words[0] in "aeiou" else "a"
