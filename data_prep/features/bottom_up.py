"""`bottom_up` features: imported from the files that the user already holds."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from data_prep.features.bottom_up_files import READERS, Entry
from data_prep.features.importing import import_entries
from data_prep.features.request import Request
from data_prep.source import File, Source
from universal_vqa.data.feature_store import Extractor
from universal_vqa.errors import UserError

SUFFIX = re.compile(r"(\.tsv|\.npz|\.h5|\.hdf5)(?:\.\d+)?$")  # some TSVs end in .tsv.0, .tsv.1
SAMPLE = 16  # images that show whether the number of boxes is fixed


def extract(request: Request) -> Path:
    """Imports every image in the files, so that other datasets on those images need no import."""
    files = _feature_files(request.origin)
    return import_entries(request, _identify(files), _entries(files))


def _feature_files(origin: Path | None) -> list[File]:
    if not origin:
        raise UserError("bottom_up features are imported. Name their file or folder with --from.")
    files = [file for file in Source(origin).files() if SUFFIX.search(file.name)]
    # A zip is read in place only for its TSV, and only if that is not also unpacked.
    files = [file for file in files if not file.member] or [f for f in files if ".tsv" in f.name]
    if not files:
        raise UserError(f"{origin} has no TSV, HDF5 or NPZ file. Unpack zips of HDF5 or NPZ first.")
    return sorted(files)


def _entries(files: Sequence[File]) -> Iterator[Entry]:
    for file in files:
        yield from READERS[SUFFIX.findall(file.name)[0]](file)


def _identify(files: Sequence[File]) -> Extractor:
    """The files do not say which detector made them, but its 36-box and adaptive runs differ."""
    shapes = [entry.load()[0].shape for entry in itertools.islice(_entries(files), SAMPLE)]
    if not shapes:
        raise UserError(f"{files[0]} has no images. Give another --from.")
    count, width = shapes[0]
    fixed = all(other == count for other, _ in shapes)
    return Extractor("bottom_up", width, {"boxes": count if fixed else "adaptive"})
