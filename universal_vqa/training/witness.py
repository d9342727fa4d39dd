"""Imported features do not say which detector made them, so a run remembers one image's."""

import zlib
from typing import Any

from universal_vqa.data.examples import Part
from universal_vqa.data.feature_store import FeatureStore
from universal_vqa.errors import UserError

KEY = "its imported features"


def choose(part: Part) -> dict[str, Any]:
    """An entry for a card's `data`. Computed features get none: they name their weights, and
    differ by rounding from one chip to another."""
    if part.store.extractor.kind != "bottom_up":
        return {}
    images = part.table.images
    image = images.names[images.codes[part.chosen.argmax()]]
    return {KEY: {part.dataset.collection: [image, _checksum(part.store, image)]}}


def check(data: dict[str, Any], collection: str, store: FeatureStore) -> None:
    image, checksum = data.get(KEY, {}).get(collection, ("", 0))
    if image in store.rows and _checksum(store, image) != checksum:
        raise UserError(
            f"{store.folder} has other features for image {image} than the run was trained on. "
            "Import the earlier ones again, or train in another --workdir."
        )


def _checksum(store: FeatureStore, image: str) -> int:
    return zlib.crc32(store.read([store.rows[image]]).features.tobytes())
