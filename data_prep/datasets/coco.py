"""What all datasets on COCO's photographs share: one collection, keyed by COCO's image id."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from data_prep.datasets.picture_folder import COCO_STEM, pictures_under
from data_prep.datasets.release import Release
from universal_vqa.data.catalog import Dataset

COLLECTION = "coco"


class CocoRelease(Release):
    def collection(self, root: Path) -> str:
        return COLLECTION

    @classmethod
    def key_of(cls, name: str, file_stem: str = "") -> str:
        match = COCO_STEM.fullmatch(name)
        return str(int(match[1])) if match else name

    @classmethod
    def pictures(cls, dataset: Dataset, folder: Path) -> dict[str, Path]:
        """Only files named as COCO names them: Visual Genome's `9.jpg` is not COCO's image 9."""
        paths = (path for path in pictures_under(folder) if COCO_STEM.fullmatch(path.stem))
        return {cls.key_of(path.stem): path for path in paths}


def names_coco(record: Mapping[str, Any]) -> bool:
    """Whether a record says that its picture is COCO's, which a number like COCO's does not."""
    has_address = re.search(r"(cocodataset|mscoco)\.org/", str(record.get("coco_url")))
    return bool(has_address or record.get("coco_id") or record.get("cocoid"))
