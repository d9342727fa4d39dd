"""`uvqa extract`: fills a dataset's feature store."""

import importlib
import logging

from data_prep.features.request import Request
from universal_vqa import plugins
from universal_vqa.errors import UserError

logger = logging.getLogger(__name__)

# Each kind's module has `extract(request)`. They are imported on demand, as some need JAX.
KINDS = {
    "scene": "scene",
    "bottom_up": "bottom_up",
    "detector": "detector",
    "pyramid": "pyramid",
    "pooled_pyramid": "pyramid",
}
WITHOUT_JAX = ("scene", "bottom_up")


def check_kind(kind: str) -> None:
    plugins.find(KINDS, kind, "kind of features")


def extract(request: Request) -> None:
    from universal_vqa.data.feature_store import FeatureStore

    check_kind(request.kind)
    module = KINDS.get(request.kind, "pixels")  # which runs a user's own network
    if request.options and module not in ("pyramid", "pixels"):
        raise UserError(f"--{min(request.options)} is for pyramids, not for {request.kind}.")
    importlib.import_module(f"{__name__}.{module}").extract(request)
    stored = FeatureStore(request.folder).rows
    for split, images in request.images_by_split.items():
        covered = sum(image in stored for image in images)
        where = f"{request.dataset.name}/{split}"
        logger.info(f"{where}: {request.kind} features for {covered:,} of {len(images):,} images")
