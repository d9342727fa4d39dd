"""Copying features from files into a store, whatever form the files have."""

import collections
import itertools
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from data_prep.datasets import release_class
from data_prep.datasets.table import NAMES_PREFIX, without_picture_suffix
from data_prep.features.bottom_up_files import Entry, Loaded
from data_prep.features.request import Request
from universal_vqa.data.feature_store import (
    Extractor,
    FeatureStore,
    StoreWriter,
    repair_store,
    writing_store,
)
from universal_vqa.errors import UserError

logger = logging.getLogger(__name__)


def import_entries(request: Request, extractor: Extractor, entries: Iterable[Entry]) -> Path:
    """Adds those that the store lacks, and returns its folder."""
    key_of, skipped = key_finder(request), 0
    repair_store(folder := request.folder_for(extractor))
    # One thread converts and writes an image while the other reads the next.
    with writing_store(folder, extractor) as writer, ThreadPoolExecutor(1) as thread:
        earlier, writing = FeatureStore(folder), thread.submit(lambda: None)
        for entry in tqdm(entries, request.kind, unit=" images", disable=None):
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


def key_finder(request: Request) -> Callable[[Entry], str]:
    """An empty key passes over the image."""
    dataset = request.dataset
    if not (dataset.has_own_pictures or dataset.collection.startswith(NAMES_PREFIX)):
        release = release_class(dataset.kind)
        return lambda entry: release.key_of(entry.name, Path(entry.file.name).stem)
    # A file of features knows a user's picture by a name, with more of its path or with less.
    by_name, by_ending = collections.defaultdict(set), collections.defaultdict(set)
    for key in itertools.chain(*request.images_by_split.values()):
        endings = _endings(key.rpartition("@")[0] if dataset.has_own_pictures else key)
        by_name[endings[0]].add(key)
        for ending in endings:
            by_ending[ending].add(key)
    named: dict[str, str] = {}

    def find(entry: Entry) -> str:
        whole, *shorter = _endings(entry.name)
        fits = [by_name.get(whole), by_ending.get(whole), *map(by_name.get, shorter)]
        key, *others = sorted(next(filter(None, fits), {""}))
        if others:
            raise UserError(f"{entry.name} could be {key} or {others[0]}. Rename one of them.")
        if key and named.setdefault(key, entry.name) != entry.name:
            raise UserError(f"{named[key]} and {entry.name} could both be {key}. Remove one.")
        return key

    return find


def _endings(name: str) -> list[str]:
    """Of a path without its suffix, the longest first."""
    parts = without_picture_suffix(name).replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _check_same(entry: Entry, image: str, store: FeatureStore) -> None:
    """Tells an interrupted import from an attempt to mix two detectors' features."""
    features, stored = entry.load()[0], store.read([store.rows[image]])
    if not np.array_equal(stored.features[0], features.astype(np.float16)):
        raise UserError(
            f"{store.folder} has other features for image {image} than {entry.file} has. Give "
            f"the new ones a name of their own, as in --features {store.extractor.kind}@other."
        )
