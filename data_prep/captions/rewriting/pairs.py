"""The sentence pairs on which the rewriter is fine-tuned: from a file, or made up for the demo."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from data_prep.datasets.rows import MissingHeaderError, Row, read_rows, without_point
from universal_vqa.errors import UserError
from universal_vqa.text import t5_prompts
from universal_vqa.text.t5_prompts import TextPair, language_name

ONE_WAY, QUORA = ("source", "target"), ("question1", "question2")
EXPECTED = (
    "Name the columns source and target (or question1 and question2) for paraphrases, or english "
    "and any of french, german and spanish for translations."
)
IS_DUPLICATE = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def read_text_pairs(file: Path) -> list[TextPair]:
    if not file.is_file():
        raise UserError(f"There is no file {file}. Give --config.pairs a CSV, TSV or JSONL file.")
    try:
        pairs = [pair for row in read_rows(file, _is_header) for pair in _pairs(row)]
    except MissingHeaderError as error:
        raise UserError(f"{error}. {EXPECTED}") from None
    if not pairs:
        raise UserError(f"{file} has no pair of sentences with the same meaning. {EXPECTED}")
    return pairs


def _is_header(names: Sequence[str]) -> bool:
    languages = set(map(language_name, names)) - {None}
    translates = "English" in languages and len(languages) > 1
    return translates or any(set(columns) <= set(names) for columns in (ONE_WAY, QUORA))


def _pairs(row: Row) -> Iterator[TextPair]:
    """A pair with an empty side teaches nothing, and Quora's own file has some."""
    nested = row.cells.get("translation")  # how OPUS is distributed on Hugging Face
    cells = nested if isinstance(nested, dict) else row.cells
    if not _is_header(list(cells)):
        raise row.error(f"this record has no pair of sentences. {EXPECTED}")
    for columns in (ONE_WAY, QUORA):
        if set(columns) <= cells.keys():
            first, second = (_sentence(row, cells[name]) for name in columns)
            if first and second and _is_duplicate(row):
                yield _paraphrase(first, second, first)
                if columns == QUORA:
                    yield _paraphrase(second, first, first)
            return
    texts = {found: _sentence(row, cells[name]) for name in cells if (found := language_name(name))}
    english = texts.pop("English")
    for language, text in sorted(texts.items()):
        if english and text:
            yield TextPair(t5_prompts.translate(english, "English", language), text, english)
            yield TextPair(t5_prompts.translate(text, language, "English"), english, english)


def _paraphrase(source: str, target: str, group: str) -> TextPair:
    return TextPair(t5_prompts.paraphrase(source), target, group)


def _sentence(row: Row, cell: Any) -> str:
    if not isinstance(cell, str | None):
        raise row.error(f"{cell!r} is not a sentence.")
    return " ".join((cell or "").split())


def _is_duplicate(row: Row) -> bool:
    mark = without_point(str(row.cells.get("is_duplicate", 1)).lower())
    if mark not in IS_DUPLICATE:
        raise row.error(f"is_duplicate must be 1 or 0, not {mark!r}.")
    return IS_DUPLICATE[mark]


THINGS = "man woman dog cat horse bird cow boy girl bear".split()  # noqa: SIM905
PLACES = "table bench car tree fence bed truck boat".split()  # noqa: SIM905
RELATIONS = ("on", "near", "behind", "under")
REWORDINGS = {
    "Is there a {0} {1} a {2}?": "Can you see a {0} {1} a {2}?",
    "What is the color of the {0} {1} the {2}?": "What color is the {0} {1} the {2}?",
    "How many {0}s are {1} the {2}?": "What is the number of {0}s {1} the {2}?",
}


def generated_text_pairs() -> list[TextPair]:
    """Three rewordings, each of the same few hundred scenes."""
    return [
        _paraphrase(source.format(*scene), target.format(*scene), " ".join(scene))
        for scene in itertools.product(THINGS, RELATIONS, PLACES)
        for source, target in REWORDINGS.items()
        if "{0}s" not in source or not scene[0].endswith("man")
    ]
