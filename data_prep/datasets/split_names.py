"""The splits of a user's data: what people call them, and how to make them if there are none."""

import re
from collections.abc import Sequence

from universal_vqa.errors import UserError

USUAL_NAMES = {
    "train": ("train", "training", "restval"),  # Karpathy's restval is trained on
    "val": ("val", "valid", "validate", "validation", "dev"),
    "test": ("test", "testing"),
    "testdev": ("testdev",),
}
SPLIT_NAMES = {
    name + ending: split
    for split, names in USUAL_NAMES.items()
    for name in names
    for ending in ("", "set", "_set")
}


def split_named(name: str) -> str:
    if (name := name.lower()) == "all" or not re.fullmatch(r"[a-z0-9_]{1,50}", name):
        raise UserError(f"{name!r} cannot name a split. Write train, val or test.")
    return SPLIT_NAMES.get(name, name)


def split_in(name: str) -> str:
    """The one split that a file's name mentions, as `mscoco_val2014_questions` does, if any."""
    words = re.findall("[a-z]+", re.sub("test[-_]dev", "testdev", name.lower()))
    splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else ""


def train_or_val(lots: Sequence[int], val_share: float) -> list[str]:
    """`lots` are 32-bit digests of pictures. With few, each side still gets one, train first."""
    limit = min(max(val_share * 2**32, min(lots)), max(lots) - 1)
    return ["val" if lot <= limit else "train" for lot in lots]
