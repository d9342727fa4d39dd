"""Recognising a picture in another collection, where it has another id, size and encoding.

GQA renames COCO's photographs, and imported features come without pixels, so pictures are compared
by their features.
"""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from tqdm import tqdm

from universal_vqa.data.feature_store import FeatureStore, Regions
from universal_vqa.data.table import cached

SAME_PICTURE = 0.85  # the cosine between signatures; docs/captions.md has the margin
SIGNATURE_WIDTH = 512
IMAGES_AT_ONCE = 256


class Signatures(NamedTuple):
    vectors: Float32[np.ndarray, "I S"]  # one for each image of a store


def same_keys(images: Collection[str], others: Collection[str]) -> set[str]:
    """Those of `images` that are among `others`, from the same collection. The key of a user's
    picture ends in a digest of its file, which copies under other names share."""
    contents = {key.rpartition("@")[2] for key in others}
    return {key for key in images if key.rpartition("@")[2] in contents}


def look_alikes(
    images: Collection[str], store: FeatureStore, others: Collection[str], elsewhere: FeatureStore
) -> set[str]:
    """Those of `images` that show the same picture as one of `others`."""
    names = [name for name in images if name in store.rows]
    here, there = _signatures(store), _signatures(elsewhere)
    centre = np.concatenate([here, there]).mean(0)
    ours = _unit(here[[store.rows[name] for name in names]] - centre)
    theirs = _unit(there[[elsewhere.rows[key] for key in others if key in elsewhere.rows]] - centre)
    return {
        names[start + row]
        for start in range(0, len(names), IMAGES_AT_ONCE)
        for row in np.flatnonzero(
            (ours[start : start + IMAGES_AT_ONCE] @ theirs.T > SAME_PICTURE).any(1)
        )
    }


def _signatures(store: FeatureStore) -> Float32[np.ndarray, "I S"]:
    mark = hashlib.sha256(" ".join(shard.name for shard in store.shards).encode()).hexdigest()
    path = store.folder / f"signatures-{mark[:16]}.npz"
    for stale in set(store.folder.glob("signatures-*.npz")) - {path}:
        stale.unlink(missing_ok=True)
    return cached(path, Signatures, lambda: _sign(store)).vectors


def _sign(store: FeatureStore) -> Signatures:
    """Each image's mean features, and how they lean left and up, in fewer dimensions."""
    width, count = store.extractor.width, len(store.counts)
    projection = np.random.default_rng(0).standard_normal((3 * width, SIGNATURE_WIDTH), np.float32)
    vectors = np.zeros((count, SIGNATURE_WIDTH), np.float32)
    for start in tqdm(range(0, count, IMAGES_AT_ONCE), "compare pictures", disable=None):
        rows = np.arange(start, min(start + IMAGES_AT_ONCE, count))
        regions = Regions.blank(len(rows), store.counts[rows].max(), width)
        store.read_into(regions, range(len(rows)), rows)
        x, y = (regions.boxes[..., :2] + regions.boxes[..., 2:] - 1).transpose(2, 0, 1)
        weights = np.stack([np.ones_like(x), 2 * x, 2 * y], 1) / store.counts[rows, None, None]
        moments = weights.astype(np.float32) @ regions.features.astype(np.float32)
        vectors[rows] = moments.reshape(len(rows), -1) @ projection
    return Signatures(vectors)


def _unit(vectors: Float32[np.ndarray, "I S"]) -> Float32[np.ndarray, "I S"]:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
