"""Rewording by rule: variety that needs no download and cannot drift."""

import random
import re

PICTURE = ("photo", "image", "scene")
# A pattern, and what may replace it. No rule looks at the answer, so none can give it away.
FORMS = {
    r"What color (is|are) (the .+)\?": (
        r"Which color \1 \2?",
        r"\2 \1 what color?",
        r"What color would you say \2 \1?",
    ),
    r"What is the color of (the .+)\?": (
        r"Can you tell the color of \1?",
        r"What's the color of \1?",
    ),
    r"How many (.+) (?:are there|are in the picture|can be seen)\?": (
        r"What number of \1 are there?",
        r"What is the number of \1?",
        r"How many \1 do you see?",
        r"How many \1 are visible?",
        r"How many \1 are shown?",
        r"There are how many \1?",
    ),
    r"(?:Is|Are) there ((?:an?|any) .+?)(?: in the picture)?\?": (
        r"Can you see \1?",
        r"Do you see \1?",
        r"Does the picture show \1?",
    ),
    r"Is this (.+)\?": (r"Is this a picture of \1?", r"Is that \1?", r"Does this show \1?"),
    r"What (?:kind of )?(room|animal|fruit|vegetable|food|vehicle|appliance|sport) is this\?": (
        r"What type of \1 is this?",
        r"Which \1 is in the picture?",
        r"What \1 is pictured?",
    ),
    r"What (size|shape|material) (is|are) (the .+)\?": (
        r"What is the \1 of \3?",
        r"\3 \2 what \1?",
    ),
    r"What (is|are) (the .+) made of\?": (r"What material \1 \2 made of?", r"\2 \1 made of what?"),
    r"Where (is|are) (the \w+)\?": (r"Where \1 \2 located?", r"Where can \2 be seen?"),
    r"What (is|are) (the \w+) ((?!doing)\w+ing(?: on| in| at| with)?)\?": (
        r"\2 \1 \3 what?",
        r"What \1 \2 in the picture \3?",
    ),
    r"What is ((?:on|in|near|next to|under|behind) the .+)\?": (
        r"What can be seen \1?",
        r"What do you see \1?",
        r"What's \1?",
    ),
    r"Who is (?!the )(.+)\?": (r"Who's \1?", r"Who can be seen \1?"),
}
SYNONYMS = {
    "the picture": tuple(f"{word} {noun}" for word in ("the", "this") for noun in PICTURE),
    "next to": ("beside",),
    "beside": ("next to",),
    "near": ("close to",),
    "under": ("beneath",),
    "on top of": ("on",),
    "couch": ("sofa",),
    "sofa": ("couch",),
    "large": ("big",),
    "big": ("large",),
    "woman": ("lady",),
    "children": ("kids",),
    "kids": ("children",),
    "television": ("tv",),
    "refrigerator": ("fridge",),
    "doughnut": ("donut",),
    "bicycle": ("bike",),
}
_FORMS = [(re.compile(pattern), forms) for pattern, forms in FORMS.items()]
_SYNONYM = re.compile(rf"\b(?:{'|'.join(SYNONYMS)})\b")


def reworded(question: str, rng: random.Random) -> str:
    """The same question in other words, or unchanged if no rule fits."""
    for pattern, forms in _FORMS:
        if match := pattern.fullmatch(question):
            question = match.expand(rng.choice(forms))
            break
    question = _SYNONYM.sub(lambda match: rng.choice(SYNONYMS[match[0]]), question, count=1)
    return question[0].upper() + question[1:]
