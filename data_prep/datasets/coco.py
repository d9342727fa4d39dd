"""What all datasets on COCO's photographs share: one collection, keyed by COCO's image id."""

import re
from pathlib import Path

from data_prep.datasets.picture_folder import pictures_under
from data_prep.datasets.release import Release
from universal_vqa.data.catalog import Dataset

COLLECTION = "coco"
FILE_STEM = re.compile(r"(?:COCO_\w+_)?([0-9]{12})")  # of the 2014 and 2017 releases


class CocoRelease(Release):
    def collection(self, root: Path) -> str:
        return COLLECTION

    @classmethod
    def key_of(cls, name: str, file_stem: str = "") -> str:
        match = FILE_STEM.fullmatch(name)
        return str(int(match[1])) if match else name

    @classmethod
    def pictures(cls, dataset: Dataset, folder: Path) -> dict[str, Path]:
        """Only files named as COCO names them: Visual Genome's `9.jpg` is not COCO's image 9."""
        paths = (path for path in pictures_under(folder) if FILE_STEM.fullmatch(path.stem))
        return {cls.key_of(path.stem): path for path in paths}
