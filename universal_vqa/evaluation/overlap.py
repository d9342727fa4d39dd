"""Finding the scored pictures and questions that a run, or one of its parents, learned from.

VQA-CP divides VQAv2 anew, GQA renames COCO's photographs, and users copy files and move rows.
"""

import itertools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from universal_vqa.checkpoints.restore import Checkpoint
from universal_vqa.data.catalog import OWN_COLLECTION
from universal_vqa.data.examples import Part, find_store
from universal_vqa.data.feature_store import FeatureStore
from universal_vqa.data.learned import Digests, picture_digests, question_digests, unpacked
from universal_vqa.data.near_duplicates import near_duplicates
from universal_vqa.data.table import load_table
from universal_vqa.text.tokenizer import WORDS

COCO_COLLECTIONS = ("coco", "gqa", "tdiuc")
COCO_NAME = re.compile(r"(COCO_\w+_|(^|/)000000)\d{6}")


class Overlap(NamedTuple):
    """None where none was found, but not everything could be compared."""

    questions: int | None
    pictures: int | None


def count_overlap(part: Part, run: Checkpoint) -> Overlap:
    dataset, learned = part.dataset, run.learned(part.dataset.root)
    table = load_table(dataset, part.split, WORDS)
    own = picture_digests(dataset.collection, table.images.names)
    as_learned, complete = [own], learned.complete
    seen = np.isin(own, learned.all_pictures)
    for collection, stored in learned.pictures.items():
        by_content = dataset.has_own_pictures and collection.startswith(OWN_COLLECTION)
        # A zero-shot score must also be free of a user's resized copies.
        if collection == dataset.collection or (by_content and not run.metadata.zero_shot):
            continue
        twins = _twins(part, run, collection, unpacked(stored))
        complete &= by_content or twins is not None
        if twins:
            seen |= [name in twins for name in table.images.names]
            as_learned.append(
                picture_digests(collection, (twins.get(name, "") for name in table.images.names))
            )
    known = unpacked(learned.questions)
    asked = np.any([np.isin(question_digests(dataset, table, p), known) for p in as_learned], 0)
    scored = table.images.codes[part.chosen]
    counts = int(asked[part.chosen].sum()), len(np.unique(own[scored[seen[scored]]]))
    return Overlap(*(count if count or complete else None for count in counts))


def is_on_coco(part: Part) -> bool:
    """Or on Visual Genome, half of which is COCO. A user's copies are known by their names."""
    names = part.table.images.names
    return part.dataset.collection in COCO_COLLECTIONS or any(map(COCO_NAME.search, names))


def _twins(part: Part, run: Checkpoint, collection: str, learned: Digests) -> dict[str, str] | None:
    """The scored images that look like one learned in another collection; None if the features of
    those are gone."""
    for root in (Path(run.metadata.data_dir), part.dataset.root):
        stores = root / "features" / collection
        if folder := find_store(stores, part.store.extractor, run.metadata.config["features"]):
            store = FeatureStore(folder)
            is_learned = np.isin(picture_digests(collection, store.rows), learned)
            if is_learned.sum() == len(learned):
                images = list(itertools.compress(store.rows, is_learned))
                return near_duplicates(part.table.images.names, part.store, images, store)
    return None
