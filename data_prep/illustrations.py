"""Pictures for a report's examples: a dataset's own files, or else a sketch of its scenes."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from data_prep.features.pixels import picture_files
from data_prep.features.scene import VALUES
from data_prep.scenes.drawing import COLOURS
from data_prep.scenes.world import IMAGE_HEIGHT, IMAGE_WIDTH
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.feature_store import Regions
from universal_vqa.errors import UserError
from universal_vqa.vision.pictures import open_picture

SKETCHED = (
    "Sketched from oracle features, for lack of pictures: squares are cubes, discs are spheres, "
    "rounded shapes are cylinders, and metal glints."
)


class Illustrations:
    def __init__(self, folder: Path | None = None):
        """`folder` has the pictures, if they are not beside the questions."""
        if folder and not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Give the folder of pictures with --images.")
        self._folder = folder
        self._files: dict[Path, dict[str, Path]] = {}

    def __call__(
        self, dataset: Dataset, image: str, kind: str, regions: Regions
    ) -> tuple[Image.Image | None, str]:
        """The picture, if there is one, and a note if it is not the dataset's own."""
        if dataset.folder not in self._files:
            self._files[dataset.folder] = {}  # so that a search which fails is not repeated
            if self._folder or Path(dataset.source).exists():
                self._files[dataset.folder] = picture_files(dataset, self._folder)
        if path := self._files[dataset.folder].get(image):
            return open_picture(path), ""
        return (sketch(regions), SKETCHED) if kind == "scene" else (None, "")


def sketch(regions: Regions) -> Image.Image:
    """Flat shapes in the boxes of one image's `scene` features, the nearest last."""
    size = (2 * IMAGE_WIDTH, 2 * IMAGE_HEIGHT)
    picture = Image.new("RGB", size, "#dfe3e9")
    pen, features = ImageDraw.Draw(picture), regions.features[regions.mask]
    boxes = regions.boxes[regions.mask] * (2 * size)
    for place in np.argsort(boxes[:, 3]):
        thing = dict(pair for pair, held in zip(VALUES, features[place], strict=False) if held)
        x1, y1, x2, y2 = box = boxes[place].tolist()
        side, colour = min(x2 - x1, y2 - y1), COLOURS[thing["color"]]
        if thing["shape"] == "sphere":
            pen.ellipse(box, colour, "black", width=2)
        else:
            pen.rounded_rectangle(
                box, side / 4 * (thing["shape"] == "cylinder"), colour, "black", 2
            )
        if thing["material"] == "metal":
            pen.circle((x1 + side / 3, y1 + side / 3), side / 10, "white")
    return picture.reduce(2)
