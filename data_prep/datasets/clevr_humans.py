"""CLEVR-Humans (Johnson et al., ICCV 2017): people's questions about CLEVR's images."""

import dataclasses
import logging
from pathlib import Path

from data_prep.datasets.clevr import Clevr
from universal_vqa.data import catalog
from universal_vqa.data.catalog import Dataset
from universal_vqa.errors import UserError

logger = logging.getLogger(__name__)


class ClevrHumans(Clevr):
    protocol = dataclasses.replace(Clevr.protocol, guess_by=None)
    pattern = r"CLEVR-Humans-(\w+)\.json"
    example = "CLEVR-Humans-train.json"
    official_counts = {"train": 17_817, "val": 7_202, "test": 7_145}
    downloads = ["https://cs.stanford.edu/people/jcjohns/iep/CLEVR-Humans.zip"]
    flags = ("clevr",)

    def __init__(self, path: Path, clevr: str = ""):
        super().__init__(path)
        self.clevr_name = clevr

    def collection(self, root: Path) -> str:
        """That of the prepared CLEVR, so that the two share their features."""
        if clevr := self._clevr(root):
            return clevr.collection
        logger.info(
            "CLEVR is not prepared here, so these questions share no features with it. To use its "
            "scenes or features, prepare clevr (or name it with --clevr), then these again."
        )
        return "clevr-humans"

    def picture_source(self, root: Path) -> Path:
        clevr = self._clevr(root)
        return Path(clevr.source) if clevr else self.path

    def _clevr(self, root: Path) -> Dataset | None:
        if not self.clevr_name and "clevr" not in catalog.prepared_names(root):
            return None
        clevr = catalog.open_dataset(root, self.clevr_name or "clevr")
        if clevr.generated or clevr.kind != "clevr":
            raise UserError(
                f"{clevr.name} is {'generated' if clevr.generated else clevr.kind} data, and these "
                "questions are about CLEVR's own images. Prepare CLEVR, and name it with --clevr."
            )
        return clevr
