"""One reader for each release. None imports JAX or TFDS, so scoring starts quickly."""

from pathlib import Path
from typing import Any

from data_prep.datasets.captions import Captions
from data_prep.datasets.clevr import Clevr
from data_prep.datasets.clevr_humans import ClevrHumans
from data_prep.datasets.cogent import Cogent
from data_prep.datasets.custom import Custom
from data_prep.datasets.gqa import Gqa
from data_prep.datasets.release import Release
from data_prep.datasets.tdiuc import Tdiuc
from data_prep.datasets.vqa import Cvqa, Vqa1, Vqa2, VqaCp2
from data_prep.source import MissingFilesError
from universal_vqa import plugins
from universal_vqa.errors import UserError

RELEASES: dict[str, type[Release]] = {
    "clevr": Clevr,
    "clevr_humans": ClevrHumans,
    "cogent": Cogent,
    "vqa1": Vqa1,
    "vqa2": Vqa2,
    "cvqa": Cvqa,
    "vqacp2": VqaCp2,
    "tdiuc": Tdiuc,
    "gqa": Gqa,
    "captions": Captions,
    "custom": Custom,
}


def release_class(kind: str) -> type[Release]:
    reader = plugins.find(RELEASES, kind, "dataset")
    if not (isinstance(reader, type) and issubclass(reader, Release)):
        raise UserError(f"The dataset {kind} must be a subclass of data_prep.datasets.Release.")
    return reader


def open_release(kind: str, path: Path, **flags: Any) -> Release:
    """`flags` are the command line's, None where not given, and `root`, the data folder."""
    reader = release_class(kind)
    given = {name: value for name, value in flags.items() if value is not None}
    for name in given.keys() - {*reader.flags, "images", "root"}:  # which serve other ends too
        raise UserError(f"{kind} does not take --{name}. Leave it out.")
    try:
        return reader(path, **{name: given[name] for name in reader.flags if name in given})
    except MissingFilesError as error:
        if fits := [name for name, other in RELEASES.items() if error.source.has(other.pattern)]:
            raise UserError(f"{error} It has the files of {' or '.join(fits)}.") from None
        raise
