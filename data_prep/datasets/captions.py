"""Captioned pictures, with questions synthesised from the captions or read from an edited file."""

import functools
import logging
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from data_prep.captions.records import Pair
from data_prep.datasets.clevr import Clevr, scene_collection, scene_files
from data_prep.datasets.coco import COLLECTION, CocoRelease, names_coco
from data_prep.datasets.custom import Custom
from data_prep.datasets.release import Release
from data_prep.datasets.rows import Row
from data_prep.datasets.split_names import train_or_val
from data_prep.datasets.table import FLAGS, Table
from data_prep.source import Source
from universal_vqa.data.catalog import Dataset, Protocol
from universal_vqa.data.question import Question, content_of
from universal_vqa.errors import UserError

if TYPE_CHECKING:
    from data_prep.captions.synthesis import Options

logger = logging.getLogger(__name__)

VAL_SHARE = 0.05
COCO_NAME = re.compile(r"(COCO_\w+_)?000000\d{6}(\.jpg)?")
SCENE_NAME = re.compile(r"CLEVR_\w+_\d{6}\.png")


class Shared(NamedTuple):
    """Pictures that keep the keys by which a published or generated dataset knows them."""

    collection: str
    folder: Path
    key: Callable[[str], str]  # of a picture, as the captions name it
    generated: bool = False


class Captions(Release):
    protocol = Protocol("normalised_accuracy", max_tokens=20, guess_by="family")
    flags = (*FLAGS, "synthesis")

    def __init__(
        self,
        path: Path,
        images: Path | None = None,
        synthesis: Options | None = None,
        **reading: Any,
    ):
        """`reading` are the other fields of a `Table`."""
        from data_prep.captions.reading import holds_pairs, read_captions, read_pairs
        from data_prep.captions.synthesis import Options, synthesize

        super().__init__(path)
        self.table = table = Table(path, images, **reading)
        self._shared: Shared | None = None
        self._has_keys = False
        synthesis = synthesis or Options()
        if not holds_pairs(path):
            pairs = synthesize(path, synthesis, read_captions(table, self._key))
        elif synthesis == Options():
            pairs = read_pairs(table, self._key)
        else:
            raise UserError(f"{path} holds questions already. Leave out the options of synthesis.")
        # Splits are read one at a time, and there can be too many pairs to hold.
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        given: dict[tuple[str, str], None] = {}
        for pair in pairs:
            given[pair.image, pair.split] = None
            self._spool.write(msgspec.json.encode(pair) + b"\n")
        if not given:
            raise UserError(f"No question could be made from {path}. It needs English sentences.")
        self._splits = {both: both[1] for both in given} if table.as_split else _divide(list(given))
        self.generated = bool(self._shared and self._shared.generated)

    def splits(self) -> list[str]:
        return sorted(set(self._splits.values()))

    def questions(self, split: str) -> Iterator[Question]:
        self._spool.seek(0)
        for number, pair in enumerate(map(msgspec.json.Decoder(Pair).decode, self._spool)):
            if self._splits[pair.image, pair.split] == split:
                types = {"family": pair.type, "method": pair.method}
                details = {"caption": pair.caption, "objects": pair.objects}
                answers = [self.spell(pair.answer)]
                yield Question(str(number), pair.image, pair.question, answers, types, details)

    def collection(self, root: Path) -> str:
        return (self._shared or self.table).collection

    def picture_source(self, root: Path) -> Path:
        return self._shared.folder if self._shared else self.table.picture_source

    def spell(self, answer: str) -> str:
        return re.sub("^(an?|the) ", "", " ".join(answer.lower().split()))

    @classmethod
    def key_of(cls, name: str, file_stem: str = "") -> str:
        return CocoRelease.key_of(name)

    @classmethod
    def pictures(cls, dataset: Dataset, folder: Path) -> dict[str, Path]:
        if dataset.has_own_pictures:
            return Custom.pictures(dataset, folder)
        return (CocoRelease if dataset.collection == COLLECTION else Clevr).pictures(
            dataset, folder
        )

    def _key(self, row: Row) -> str:
        """The first picture that is found tells whose they all are."""
        if not self._has_keys:
            self._shared = _shared_pictures(row, self.table)
        if not self._shared:
            key = self.table.key(row)
        elif not (key := self._shared.key(name := self.table.image(row))):
            raise row.error(f"{name} is among COCO's pictures but is not one. Prepare it apart.")
        self._has_keys = True
        return key


def _shared_pictures(row: Row, table: Table) -> Shared | None:
    name, beside = table.image(row), table.beside
    if _coco_key(name) and not table.embedded.keys:
        # A name alone counts only if it says COCO, and there is no picture to go by.
        says_coco = Path(name).name.startswith("COCO_")
        if names_coco(row.cells) or (says_coco and not table.folder.candidates(name)):
            folder = beside.parent if beside.name == "annotations" else beside
            return Shared(COLLECTION, table.images or folder, _coco_key)
    if SCENE_NAME.fullmatch(name) and (scenes := scene_files(Source(beside))):
        key = functools.partial(re.sub, r"\.png$", "")
        return Shared(scene_collection(scenes), beside, key, Clevr(beside).generated)
    return None


def _coco_key(name: str) -> str:
    return CocoRelease.key_of(Path(name).stem) if COCO_NAME.fullmatch(Path(name).name) else ""


def _divide(given: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """The source's own splits if one is `train`. Otherwise a test split stays whole, and of the
    other pictures some are set aside, by content."""
    splits = {(key, split): split or "train" for key, split in given}
    others = [both for both in given if not both[1].startswith("test")]
    if not others or any(split == "train" for _, split in given):
        return splits
    if others[0][1]:
        logger.warning(
            f"There is no split train, so {others[0][1]} is cut into train and val. --as_split "
            "keeps it whole."
        )
    lots = [zlib.crc32(content_of(key).encode()) for key, _ in others]
    return splits | dict(zip(others, train_or_val(lots, VAL_SHARE), strict=True))
