"""`bottom_up` features: imported from the files that the user already holds."""

import collections
import itertools
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from data_prep.datasets import release_class
from data_prep.datasets.picture_folder import COLLECTION_PREFIX, stem_of
from data_prep.features.bottom_up_files import READERS, Entry, Loaded
from data_prep.features.request import Request
from data_prep.source import File, Source
from universal_vqa.data.feature_store import (
    Extractor,
    FeatureStore,
    StoreWriter,
    repair_store,
    writing_store,
)
from universal_vqa.errors import UserError

logger = logging.getLogger(__name__)

SUFFIX = re.compile(r"(\.tsv|\.npz|\.h5|\.hdf5)(?:\.\d+)?$")  # some TSVs end in .tsv.0, .tsv.1
SAMPLE = 16  # images that show whether the number of boxes is fixed


def extract(request: Request) -> Path:
    """Imports every image in the files, so that other datasets on those images need no import."""
    files, key_of = _feature_files(request.origin), _key_finder(request)
    extractor, skipped = _identify(files), 0
    repair_store(folder := request.folder_for(extractor))
    # One thread converts and writes an image while the other reads the next.
    with writing_store(folder, extractor) as writer, ThreadPoolExecutor(1) as thread:
        earlier, writing = FeatureStore(folder), thread.submit(lambda: None)
        for entry in tqdm(_entries(files), "bottom_up", unit=" images", disable=None):
            if (image := key_of(entry)) in earlier.rows:
                if not skipped:
                    _check_same(entry, image, earlier)
                skipped += 1
            elif image:
                regions = entry.load()
                writing.result()
                if image not in writer:
                    writing = thread.submit(_add, writer, entry, image, regions)
        writing.result()
    added = len(writer.present) - len(earlier.rows)
    logger.info(f"Imported {added:,} images; {skipped:,} were there already.")
    return folder


def _add(writer: StoreWriter, entry: Entry, image: str, regions: Loaded) -> None:
    try:
        writer.add(image, *regions)
    except UserError as error:
        raise UserError(f"{entry.file}{entry.place}: {error}") from None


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


def _key_finder(request: Request) -> Callable[[Entry], str]:
    """An empty key passes over the image."""
    release = release_class(request.dataset.kind)
    if not request.dataset.collection.startswith(COLLECTION_PREFIX):
        return lambda entry: release.key_of(entry.name, Path(entry.file.name).stem)
    # A user's own pictures are keyed by content too, which a file of features does not know.
    keys = collections.defaultdict(set)
    for key in itertools.chain(*request.images_by_split.values()):
        keys[stem_of(key)].add(key)

    def find(entry: Entry) -> str:
        found = sorted(keys.get(entry.name) or keys.get(Path(entry.name).stem) or [""])
        if len(found) > 1:
            raise UserError(f"{entry.name} could be {found[0]} or {found[1]}. Rename one of them.")
        return found[0]

    return find


def _check_same(entry: Entry, image: str, store: FeatureStore) -> None:
    """Tells an interrupted import from an attempt to mix two detectors' features."""
    features, stored = entry.load()[0], store.read([store.rows[image]])
    if not np.array_equal(stored.features[0], features.astype(np.float16)):
        raise UserError(
            f"{store.folder} has other features for image {image} than {entry.file} has. Give "
            "the new ones a name of their own, as in --features bottom_up@other."
        )
