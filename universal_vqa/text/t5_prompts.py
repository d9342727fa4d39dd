"""What T5 is told to do, in the same words when it is fine-tuned and when it is used."""

from typing import NamedTuple

PARAPHRASE = "Generate a paraphrase of the question:"
REPEAT = "translate English to English:"  # of the prompts, this keeps stock flan-T5 most faithful
LANGUAGES = ("French", "German", "Spanish")
CODES = {"en": "English", "fr": "French", "de": "German", "es": "Spanish"}


class TextPair(NamedTuple):
    """One example for fine-tuning."""

    prompt: str
    target: str
    group: str  # pairs that share it are held out together, such as a pair's two directions


def paraphrase(text: str, prompt: str = PARAPHRASE) -> str:
    return f"{prompt.strip()} {text}".lstrip()


def translate(text: str, source: str, target: str) -> str:
    return f"translate {source} to {target}: {text}"


def language_name(given: str) -> str | None:
    """From a name or a two-letter code, in any case."""
    return given.title() if given.title() in CODES.values() else CODES.get(given.lower())
