"""`uvqa extract`: fills a dataset's feature store."""

import importlib
import logging
import re
from pathlib import Path

from data_prep.features.request import Request
from universal_vqa import plugins
from universal_vqa.data.catalog import kind_of
from universal_vqa.errors import UserError

logger = logging.getLogger(__name__)

# Each kind's module has `extract(request)`, which returns the folder that it filled. They are
# imported on demand, as some need JAX. `pixels` runs any kind in `extraction.PIXEL_KINDS`.
KINDS = {
    "scene": "scene",
    "bottom_up": "bottom_up",
    "detector": "detector",
    "attributes": "detector",
    "pyramid": "pyramid",
    "pooled_pyramid": "pyramid",
    "siglip": "siglip",
    "blip": "blip",
}
WITHOUT_JAX = ("scene", "bottom_up")


def is_own(name: str, origin: Path | None) -> bool:
    """Whether it is a name of the user's choice, for features that they import."""
    kind = kind_of(name)
    return bool(origin and kind not in KINDS and re.fullmatch(r"\w[\w.-]*", kind))


def check_kind(name: str, origin: Path | None = None) -> None:
    """`name` is KIND or KIND@LABEL."""
    if not is_own(name, origin):
        try:
            plugins.find(KINDS, kind_of(name), "kind of features")
        except UserError as error:
            more = "" if plugins.is_plugin(name) else " `extract --from` imports under any name."
            raise UserError(f"{error}{more}") from None
    if not re.fullmatch(r"[^@]+(@\w[\w.-]*)?", name):
        raise UserError(f"{name!r} cannot name features. After @, use letters, digits and '_-.'.")


def extract(request: Request) -> None:
    from universal_vqa.data.feature_store import FeatureStore

    check_kind(request.name, request.origin)
    module = KINDS.get(request.kind, "pixels")  # which runs a user's own network
    module = "own" if is_own(request.name, request.origin) else module
    if request.options and module not in ("pyramid", "siglip", "pixels"):
        raise UserError(f"--{min(request.options)} is for pyramids, not for {request.kind}.")
    folder = importlib.import_module(f"{__name__}.{module}").extract(request)
    stored = FeatureStore(folder).rows
    for split, images in request.images_by_split.items():
        covered = sum(image in stored for image in images)
        where = f"{request.dataset.name}/{split}"
        logger.info(f"{where}: {folder.name} features for {covered:,} of {len(images):,} images")
    if len(request.dataset.store_names()) > 1:
        logger.info(f"To train on these features, add --config.features={folder.name}.")
