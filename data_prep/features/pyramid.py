"""`pyramid` and `pooled_pyramid` features, from pictures and a pretrained ResNet."""

import logging
import math
import statistics
from collections.abc import Sequence
from pathlib import Path

from data_prep.features.pixels import find_pictures, run_over
from data_prep.features.request import Request
from universal_vqa.inference.extraction import Extraction
from universal_vqa.vision.backbone import RESNET_50
from universal_vqa.vision.pictures import picture_area
from universal_vqa.vision.pyramid import PyramidSettings

logger = logging.getLogger(__name__)

GRIDS, PATCH_SIZE = (1, 3, 5, 7), 224
POOLED_SIZES = (128, 224, 448)  # few, so that similar collections get interchangeable features
MEASURED_PICTURES = 100


def extract(request: Request) -> Path:
    """What the request leaves open follows the store, if that has been begun."""
    pictures = find_pictures(request)
    if begun := request.begun:
        origin, grids, size = begun.origin, begun.settings["grids"], begun.settings["size"]
    else:
        pooled = request.kind == "pooled_pyramid"
        origin, grids = RESNET_50, GRIDS
        size = _nearest_size(list(pictures.values())) if pooled else PATCH_SIZE
    options = request.options
    settings = PyramidSettings(options.get("grids", grids), options.get("size", size))
    extraction = Extraction.of_pyramid(request.kind, str(request.origin or origin), settings)
    logger.info(f"{request.kind}: {extraction.extractor.origin} at {settings.size} pixels")
    return run_over(pictures, extraction, request)


def _nearest_size(paths: Sequence[Path]) -> int:
    """To the typical picture's, since enlarging costs time and adds nothing."""
    areas = map(picture_area, paths[:: math.ceil(len(paths) / MEASURED_PICTURES)])
    side = math.sqrt(max(statistics.median(areas), 1))
    return min(POOLED_SIZES, key=lambda size: abs(math.log(size / side)))
