"""What the detector learns from: CLEVR-style pictures, with boxes estimated from their scenes."""

import itertools
from pathlib import Path

import numpy as np

from data_prep.datasets.clevr import image_key, scene_files, scenes_in
from data_prep.features.pixels import picture_files
from data_prep.scenes.boxes import scene_boxes
from data_prep.scenes.world import ATTRIBUTES
from data_prep.source import Source, naming_record
from universal_vqa.data.catalog import Dataset
from universal_vqa.errors import UserError
from universal_vqa.vision.detection_metrics import Annotated, Annotations, Labels

CLASSES = {values: i for i, values in enumerate(itertools.product(*ATTRIBUTES.values()))}


def scene_annotations(dataset: Dataset, split: str, images: Path | None) -> Annotations:
    """One class for each combination of size, colour, material and shape."""
    file = scene_files(Source(Path(dataset.source))).get(split)
    if not file:
        raise UserError(
            f"The detector learns from scene files, and {dataset.source} has no "
            f"CLEVR_{split}_scenes.json. Prepare {dataset.name} from a release that has it."
        )
    paths, pictures = picture_files(dataset, images), []
    for _, position, scene in scenes_in({split: file}):
        with naming_record(file, position):
            classes = [
                CLASSES[tuple(map(thing.__getitem__, ATTRIBUTES))] for thing in scene["objects"]
            ]
            labels = Labels(scene_boxes(scene), np.array(classes))
            pictures.append(Annotated(image_key(scene), paths.get(image_key(scene)), labels))
    return Annotations([" ".join(values) for values in CLASSES], pictures)
