"""`scene` features: an oracle that gives each annotated object's attributes and box."""

import random
from pathlib import Path

import numpy as np
from jaxtyping import Float32
from tqdm import tqdm

from data_prep.datasets.clevr import image_key, scene_collection, scene_files, scenes_in
from data_prep.features.request import Request
from data_prep.scenes.boxes import scene_boxes
from data_prep.scenes.world import ATTRIBUTES, Scene
from data_prep.source import Source, naming_record
from universal_vqa.data.feature_store import Extractor, repair_store, writing_store
from universal_vqa.errors import UserError

VALUES = [(attribute, value) for attribute, values in ATTRIBUTES.items() for value in values]
COLUMNS = {pair: column for column, pair in enumerate(VALUES)}
EXTRACTOR = Extractor("scene", width=len(COLUMNS) + 4)


def extract(request: Request) -> Path:
    source = Source(request.origin or Path(request.dataset.source))
    files = scene_files(source)
    if not files or scene_collection(files) != request.dataset.collection:
        raise UserError(
            f"{source.path} does not have the scene files (CLEVR_*_scenes.json) that "
            f"{request.dataset.name} was prepared with. Prepare it from a release that has them."
        )
    repair_store(folder := request.folder_for(EXTRACTOR))
    with writing_store(folder, EXTRACTOR) as writer:
        for file, position, scene in tqdm(scenes_in(files), "scenes", unit=" images", disable=None):
            with naming_record(file, position):
                if (image := image_key(scene)) not in writer:
                    writer.add(image, *scene_regions(scene))
    return folder


def scene_regions(scene: Scene) -> tuple[Float32[np.ndarray, "N D"], Float32[np.ndarray, "N 4"]]:
    """Features and boxes in random order, since the annotations' order could give answers away."""
    boxes = scene_boxes(scene)
    one_hot = np.zeros((len(boxes), len(COLUMNS)), np.float32)
    for row, thing in enumerate(scene["objects"]):
        one_hot[row, [COLUMNS[attribute, thing[attribute]] for attribute in ATTRIBUTES]] = 1
    order = random.Random(image_key(scene)).sample(range(len(boxes)), len(boxes))
    return np.hstack([one_hot, boxes])[order], boxes[order]
