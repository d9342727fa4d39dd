"""Recognising a picture in another collection, where it has another id, size and encoding.

GQA renames COCO's photographs, and imported features come without pixels, so pictures are compared
by their features.
"""

import contextlib
import hashlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from tqdm import tqdm

from universal_vqa.data.feature_store import Extractor, FeatureStore
from universal_vqa.data.table import cached

SAME_PICTURE = 0.6  # the cosine between signatures; docs/captions.md has the margin
SAME_SCENE = 0.99  # annotations are copied exactly, and are few enough to be alike by chance
SAME_OBJECTS = 0.85  # so are a detector's few objects, but a copy moves their features
WAVES, WAVE_WIDTH = 5, 40  # along each side; the values that a signature keeps for each pair
IMAGES_AT_ONCE = 64


class Signatures(NamedTuple):
    vectors: Float32[np.ndarray, "I S"]  # one for each image of a store


def near_duplicates(
    images: Collection[str], store: FeatureStore, others: Collection[str], elsewhere: FeatureStore
) -> dict[str, str]:
    """Those of `images` that show the same picture as one of `others`, each with that one."""
    names = [name for name in images if name in store.rows]
    keys = [key for key in others if key in elsewhere.rows]
    here, there = _signatures(store), _signatures(elsewhere)
    centre = np.concatenate([here, there]).mean(0)
    ours = _unit(here[[store.rows[name] for name in names]] - centre)
    theirs = _unit(there[[elsewhere.rows[key] for key in keys]] - centre)
    same, found = _threshold(store.extractor), {}
    for start in range(0, len(names), IMAGES_AT_ONCE):
        cosines = ours[start : start + IMAGES_AT_ONCE] @ theirs.T
        for row in np.flatnonzero((cosines > same).any(1)):
            found[names[start + row]] = keys[cosines[row].argmax()]
    return found


def _threshold(extractor: Extractor) -> float:
    if extractor.kind == "scene":
        return SAME_SCENE
    return SAME_OBJECTS if extractor.settings.get("only_objects") else SAME_PICTURE


def _signatures(store: FeatureStore) -> Float32[np.ndarray, "I S"]:
    mark = hashlib.sha256(" ".join(shard.name for shard in store.shards).encode()).hexdigest()
    path = store.folder / f"signatures-{mark[:16]}.npz"
    for stale in set(store.folder.glob("signatures-*.npz")) - {path}:
        with contextlib.suppress(OSError):  # on a read-only disk
            stale.unlink()
    return cached(path, Signatures, lambda: _sign(store)).vectors


def _sign(store: FeatureStore) -> Signatures:
    """A cosine transform of the features over the picture, as in a perceptual hash. Mean features
    alone would take any two zebras for the same."""
    width, count = store.extractor.width, len(store.counts)
    projections = np.random.default_rng(0).standard_normal((WAVES**2, width, WAVE_WIDTH), "f")
    vectors = np.zeros((count, WAVES**2 * WAVE_WIDTH), np.float32)
    for start in tqdm(range(0, count, IMAGES_AT_ONCE), "compare pictures", disable=None):
        rows = range(start, min(start + IMAGES_AT_ONCE, count))
        regions = store.read(rows)
        centres = (regions.boxes[..., :2] + regions.boxes[..., 2:]) / 2
        x, y = np.moveaxis(np.cos(np.pi * centres[..., None] * np.arange(WAVES)), 2, 0)
        waves = (x[..., None] * y[:, :, None]).reshape(*regions.mask.shape, -1)
        waves[..., 1:] -= waves[..., 1:].mean(1, keepdims=True, where=regions.mask[..., None])
        spectrum = _unit(waves.mT.astype(np.float32) @ regions.features.astype(np.float32))
        vectors[rows] = (
            (spectrum.swapaxes(0, 1) @ projections).swapaxes(0, 1).reshape(len(rows), -1)
        )
    return Signatures(vectors)


def _unit(vectors: Float32[np.ndarray, "... S"]) -> Float32[np.ndarray, "... S"]:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
