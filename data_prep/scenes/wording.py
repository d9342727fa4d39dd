"""A filled template as an English question."""

import random
import re

from data_prep.scenes.template import SLOT, Filling, Template

SYNONYMS = {
    "thing": ("thing", "object"),
    "sphere": ("sphere", "ball"),
    "cube": ("cube", "block"),
    "large": ("large", "big"),
    "small": ("small", "tiny"),
    "metal": ("metal", "metallic", "shiny"),
    "rubber": ("rubber", "matte"),
    "left": ("left of", "to the left of", "on the left side of"),
    "right": ("right of", "to the right of", "on the right side of"),
    "front": ("in front of",),
}

_OPTIONAL = re.compile(r"\[([^]]*)]")
_FIRST, _SECOND = ("<Z>", "<C>", "<M>", "<S>"), ("<Z2>", "<C2>", "<M2>", "<S2>")


def word_question(template: Template, filling: Filling, rng: random.Random) -> str:
    words = {
        slot: value or ("thing" if slot in template.shape_slots else "")
        for slot, value in filling.items()
    }

    def synonym(slot: re.Match[str]) -> str:
        word = words[slot[0]]
        return rng.choice(SYNONYMS[word]) if word in SYNONYMS else word

    text = SLOT.sub(synonym, rng.choice(template.texts))
    text = _OPTIONAL.sub(lambda part: part[1] if rng.random() < 0.5 else "", text)
    if "other" in text and _describes_two_kinds(words):
        text = text.replace(" other ", " ").replace(" another ", " a ")
    return " ".join(text.split()).replace(" a object", " an object")


def _describes_two_kinds(words: dict[str, str]) -> bool:
    """In which case "other" is wrong: no cube is "another" sphere."""
    return words.keys() == {*_FIRST, *_SECOND} and any(
        words[a] and words[b] and words[a] != words[b] for a, b in zip(_FIRST, _SECOND, strict=True)
    )
