"""The record that every dataset becomes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

MAX_CHARACTERS = 10_000  # of a question; the longest in CLEVR has about 200


class Question(NamedTuple):
    id: str
    image: str  # its key in the dataset's image collection
    text: str
    answers: Sequence[str] = ()  # as given, for scoring; none in an unlabelled split
    types: Mapping[str, str] = {}  # groups that scores are broken down by, such as `family`
    details: Mapping[str, Any] = {}  # whatever else a metric or a reader of results needs
    targets: Mapping[str, float] = {}  # what training aims at, the main answer first
