"""What captions tell of the whole scene: the weather, the time, the season, indoors or out."""

import random
import re
from collections.abc import Iterator
from typing import NamedTuple

from data_prep.captions.facts import Picture
from data_prep.captions.records import Caption


class Aspect(NamedTuple):
    cues: dict[str, str]  # each value, and a pattern for the words that tell it
    questions: tuple[str, ...]
    wordings: tuple[str, ...]  # of yes/no questions, with {} for the value
    compatible: frozenset[str] = frozenset()  # values that do not rule each other out
    share: float = 1.0  # of the pictures that tell it are asked


ASPECTS = (
    Aspect(
        {
            "sunny": r"sunny(?! side)|sunshine|sunlit|clear (day|sky|skies)|blue (sky|skies)",
            "cloudy": r"cloudy|overcast|(gr[ae]y|stormy) (day|sky|skies)",
            "rainy": r"the rain|rainy|raining",
            "snowy": r"snowing|snow ?storm|snowy day",
            "foggy": r"fog|foggy|mist|misty",
        },
        ("What is the weather like?", "How is the weather?"),
        ("Is it {}?", "Is the weather {}?", "Does it look {}?"),
        frozenset({"cloudy", "rainy", "snowy", "foggy"}),
    ),
    Aspect(
        {
            "daytime": r"(cloudy|clear|overcast|the) day|day ?(time|light)|blue sky|sunny(?! side)",
            "night": r"(at|the) night(?! stand| table)|night ?time|night sky",
            "sunset": r"sunset|dusk|sun sets|setting sun",
        },
        ("What time of day is it?",),
        ("Is it {}?", "Does it look like {}?"),
        frozenset({"daytime", "sunset"}),
    ),
    Aspect(
        {
            "winter": r"wint(er|ry)|(the|of) snow|snowy|snow.covered",
            "summer": r"summer('s)? (day|afternoon|evening)|summer ?time",
            "fall": r"autumn|fall (day|leaves|foliage)",
        },
        ("What season is it?", "What time of year is it?"),
        ("Is it {}?",),
        share=0.5,
    ),
    Aspect(
        {
            "indoors": r"indoors?|kitchen|(bath|bed|rest)?room|office|couch|(a|the) bed(?! of)",
            "outdoors": r"outdoors?|outside|(a|the|city|grassy) (street|field|beach|road|park)|sky"
            r"|ocean|mountains?|slope|sidewalk|forest|runway|pasture",
        },
        (),
        ("Is this {}?", "Was this picture taken {}?", "Is the scene {}?"),
        share=0.3,
    ),
)


class Setting(NamedTuple):
    caption: Caption
    aspect: Aspect
    value: str


def settings_of(picture: Picture, rng: random.Random) -> Iterator[Setting]:
    """The aspects for which the captions give exactly one value."""
    texts = [(s.caption, s.text) for s in picture.sentences if s.is_plain]
    for aspect in ASPECTS:
        if rng.random() >= aspect.share:
            continue
        cues = {value: re.compile(rf"\b(?:{cue})\b") for value, cue in aspect.cues.items()}
        told = {value: c for value, cue in cues.items() for c, text in texts if cue.search(text)}
        if len(told) == 1:
            [(value, caption)] = told.items()
            yield Setting(caption, aspect, value)
