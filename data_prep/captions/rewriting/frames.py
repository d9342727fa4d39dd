"""The kinds of question, how each is recognised, and the openings that T5 is given for it."""

import re
from typing import NamedTuple

PICTURE = "(?:the|this|that|a) (?:picture|photo|photograph|image)"
_WHAT = "(?:what|which)"
_VERB = "(?= (?:is|are|was|does|do|can) )"
_SUBJECT = r"(?= (?:is|are|does|do) (?:the|this|these|he|she|they)\b)"
_OPINION = "(?:do you think|would you say)(?: that)?"
_THAT_IS = "(?: (?:who|that))?"


class Frame(NamedTuple):
    """The patterns are for lower case, and differ in what must follow them."""

    openings: tuple[str, ...]
    direct: str  # the question's own verb is in it or after it: "what color" is the bus
    phrase: str = ""  # no further verb follows: "what is the color of" the bus
    clause: str = ""  # a statement follows: "is it true that" the bus is red


# The first that matches counts.
FRAMES = {
    "how many": Frame(
        ("What is the number of", "What is the total number of", "What is the count of"),
        "how many",
        phrase="what is the (?:count|number|total number) of",
    ),
    "what color": Frame(
        ("What is the color of", "Which color", "What color"),
        f"{_WHAT} colou?r{_VERB}",
        phrase="what (?:is|are) the colou?rs? of",
    ),
    "what material": Frame(
        ("What is the material of", "Which material", "What kind of material"),
        f"{_WHAT} (?:kind of )?material{_VERB}|what(?= .* made of)",
        phrase="what is the material of(?!.* made )",
    ),
    "what kind": Frame(
        ("Which kind of", "Which type of", "Which sort of"),
        f"{_WHAT}(?: (?:kind|type|sort) of|"
        "(?! (?:person|season|size|shape) )(?= \\w+ (?:is|are) ))",
    ),
    "where it happens": Frame(
        ("In what place", "In which place", "Where does", "Where do"),
        r"(?:where|in (?:what|which) place)(?= (?:(?:is|are) .+(?:ing|ked)\?|was |do(?:es)? ))",
    ),
    "where": Frame(
        ("Where can you find", "What is the location of", "In what place"),
        f"(?:where|in {_WHAT} place){_VERB}",
        phrase="where can (?:you|i|one) (?:find|see)|what is the location of",
    ),
    "to whom": Frame(
        ("Which person", "Who does", "Who do"), f"(?:who|which person){_SUBJECT}(?! is the one )"
    ),
    "who": Frame(
        ("Which person", "Who is the one", "Who can be seen"),
        "who|which person",
        phrase=f"who (?:is the one{_THAT_IS}|can be seen)",
    ),
    "to what": Frame(
        ("What does", "What do", "What is it that"),
        f"what{_SUBJECT}",
        clause="what is it that(?! is )",
    ),
    "what": Frame(
        ("What can be seen", "What do you see", "What can you see", "What is it that is"),
        "what",
        phrase="what (?:can be seen|(?:can|do) you see|is it that is)",
    ),
    "which of two": Frame(
        ("Do you think", "Would you say"),
        "(?:is|are|was)(?=.* or )",
        clause=f"{_OPINION}(?=.* or )",
    ),
    "whether there is": Frame(
        ("Can you see", "Does the picture show", "Does the image contain", "Do you notice"),
        "(?:is|are) there",
        phrase=f"(?:can|do) you (?:see|notice)(?! that)"
        f"|does {PICTURE} (?:show(?! that)|contain|have)",
    ),
    "whether this is": Frame(
        ("Is this a picture of", "Is this a photo of", "Would you call this"),
        "is (?:this|that|it)(?= an? )",
        phrase=f"(?:does (?:this|that) look like|would you call this)(?= an? )"
        f"|is this {PICTURE} of",
    ),
    "whether": Frame(
        ("Is it true that", "Do you think", "Would you say", "Does the picture show that"),
        "is|are|was|does|do",
        clause=f"is it (?:true|correct|right) that|does {PICTURE} show that|{_OPINION}",
    ),
}


class Framing(NamedTuple):
    kind: str  # in FRAMES
    form: str  # which of its patterns matched
    end: int  # of the match


def framing_of(question: str) -> Framing | None:
    for kind, frame in FRAMES.items():
        for form in ("clause", "phrase", "direct"):
            pattern = getattr(frame, form)
            if pattern and (opening := re.match(rf"(?:{pattern})\b", question)):
                return Framing(kind, form, opening.end())
    return None


def openings_for(question: str) -> list[str]:
    """The other ways in which such a question can begin."""
    openings = FRAMES[found.kind].openings if (found := framing_of(question.lower())) else ()
    return [opening for opening in openings if not question.startswith(opening)]
