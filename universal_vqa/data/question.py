"""The record that every dataset becomes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

MAX_CHARACTERS = 10_000  # of a question; the longest in CLEVR has about 200
OWN_PICTURE = re.compile(r"(?s).*@([0-9a-f]{16})")  # a path, then a digest of the file


class Question(NamedTuple):
    id: str
    image: str  # its key in the dataset's image collection
    text: str
    answers: Sequence[str] = ()  # as given, for scoring; none in an unlabelled split
    types: Mapping[str, str] = {}  # groups that scores are broken down by, such as `family`
    details: Mapping[str, Any] = {}  # whatever else a metric or a reader of results needs
    targets: Mapping[str, float] = {}  # what training aims at, the main answer first


def content_of(image: str) -> str:
    """What stays of an image's key when a user's picture is copied or renamed."""
    return own[1] if (own := OWN_PICTURE.fullmatch(image)) else image


def name_of(image: str) -> str:
    """What people call it: for a user's picture, its path."""
    return image.rpartition("@")[0] if OWN_PICTURE.fullmatch(image) else image
