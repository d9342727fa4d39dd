"""One reader for each release. None imports JAX or TFDS, so scoring starts quickly."""

from pathlib import Path
from typing import Any

from data_prep.datasets.clevr import Clevr
from data_prep.datasets.custom import Custom
from data_prep.datasets.release import Release
from universal_vqa.errors import UserError, choose

RELEASES: dict[str, type[Release]] = {
    "clevr": Clevr,
    "custom": Custom,
}


def release_class(kind: str) -> type[Release]:
    return choose(RELEASES, kind, "dataset")


def open_release(kind: str, path: Path, **flags: Any) -> Release:
    """`flags` are the command line's, None where not given."""
    reader = release_class(kind)
    given = {name: value for name, value in flags.items() if value is not None}
    for name in given.keys() - {*reader.flags, "images"}:  # --images also serves extraction
        raise UserError(f"{kind} does not take --{name}. Leave it out.")
    return reader(path, **{name: given[name] for name in reader.flags if name in given})
