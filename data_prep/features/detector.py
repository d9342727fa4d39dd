"""`detector` and `attributes` features, from pictures and a run of configs/detector_clevr.py."""

import itertools
from pathlib import Path

from data_prep.features.pixels import find_pictures, run_over
from data_prep.features.request import Request
from data_prep.scenes.world import ATTRIBUTES, PALETTES
from universal_vqa.checkpoints.restore import restore
from universal_vqa.checkpoints.specs import DetectorSpec
from universal_vqa.errors import UserError
from universal_vqa.inference.extraction import Extraction

# The label that asks for the paper's way on CoGenT. Every score shows the name of its features.
ALL_CLASSES = "all_classes"


def extract(request: Request) -> Path:
    begun = request.begun
    if not (origin := request.origin or (begun and Path(begun.origin))):
        raise UserError(
            f"`{request.kind}` features need a trained detector. Give its run with --from, after:\n"
            f"  uvqa train --config=configs/detector_clevr.py:dataset={request.dataset.name}"
        )
    pictures, checkpoint = find_pictures(request), restore(origin, DetectorSpec)
    unchecked = f"{request.kind}@{ALL_CLASSES}"
    if request.dataset.kind == "cogent" and request.name != unchecked:
        _check_condition_a(checkpoint.spec.classes_seen, origin, unchecked)
    return run_over(pictures, Extraction.of_detector(request.kind, origin, checkpoint), request)


def _check_condition_a(classes: list[str], workdir: Path, unchecked: str) -> None:
    seen = [set(name.split()) for name in classes]
    for colour, shape in itertools.product(ATTRIBUTES["color"], ATTRIBUTES["shape"]):
        if colour not in PALETTES["A"][shape] and any({colour, shape} <= words for words in seen):
            raise UserError(
                f"The detector in {workdir} has seen a {colour} {shape}, which CoGenT keeps for "
                "condition B. Train one with configs/detector_clevr.py:dataset=cogent, or "
                f"use this one as the paper did, with --features {unchecked}."
            )
