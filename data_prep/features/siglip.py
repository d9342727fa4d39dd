"""`siglip` features: a pyramid of regions in the space that SigLIP shares with text."""

from pathlib import Path

from data_prep.features.pixels import find_pictures, run_over
from data_prep.features.pyramid import GRIDS
from data_prep.features.request import Request
from universal_vqa.checkpoints.siglip_files import SIGLIP
from universal_vqa.errors import UserError
from universal_vqa.inference.extraction import Extraction
from universal_vqa.vision.pyramid import check_grids


def extract(request: Request) -> Path:
    """What the request leaves open follows the store, if that has been begun."""
    if "size" in request.options:
        raise UserError("A SigLIP has one size. Leave out --size, or name another with --from.")
    begun, pictures = request.begun, find_pictures(request)
    origin, grids = (begun.origin, begun.settings["grids"]) if begun else (SIGLIP, GRIDS)
    check_grids(grids := request.options.get("grids", grids))
    extraction = Extraction.of_kind("siglip", str(request.origin or origin), {"grids": grids})
    return run_over(pictures, extraction, request)
