"""`blip` features: every patch of a picture, from the image tower of a pretrained BLIP."""

from pathlib import Path

from data_prep.features.pixels import find_pictures, run_over
from data_prep.features.request import Request
from universal_vqa.checkpoints.blip_files import BLIP_VQA
from universal_vqa.inference.extraction import Extraction


def extract(request: Request) -> Path:
    begun, pictures = request.begun, find_pictures(request)
    origin = str(request.origin or (begun.origin if begun else BLIP_VQA))
    return run_over(pictures, Extraction.of_kind("blip", origin, {}), request)
