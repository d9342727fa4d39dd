"""Captioned pictures, with questions synthesised from the captions or read from an edited file."""

import functools
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from data_prep.captions.records import Pair
from data_prep.datasets.clevr import Clevr, scene_collection, scene_files
from data_prep.datasets.coco import COLLECTION, CocoRelease
from data_prep.datasets.custom import Custom
from data_prep.datasets.picture_folder import COLLECTION_PREFIX, PictureFolder, content_of
from data_prep.datasets.release import Release
from data_prep.source import Source
from universal_vqa.data.catalog import Dataset, Protocol
from universal_vqa.data.question import Question
from universal_vqa.errors import UserError

if TYPE_CHECKING:
    from data_prep.captions.synthesis import Options

VAL_SHARE = 0.05
COCO_NAME = re.compile(r"(COCO_\w+_)?000000\d{6}(\.jpg)?")
SCENE_NAME = re.compile(r"CLEVR_\w+_\d{6}\.png")


class Pictures(NamedTuple):
    collection: str
    folder: Path
    key: Callable[[str], str]  # of a picture, as the captions name it
    generated: bool = False


class Captions(Release):
    protocol = Protocol("normalised_accuracy", max_tokens=20, guess_by="family")
    flags = ("images", "synthesis")

    def __init__(self, path: Path, images: Path | None = None, synthesis: "Options | None" = None):
        from data_prep.captions.reading import holds_pairs, read_pairs
        from data_prep.captions.synthesis import Options, synthesize

        super().__init__(path)
        synthesis = synthesis or Options()
        if (edited := holds_pairs(path)) and synthesis != Options():
            raise UserError(f"{path} holds questions already. Leave out the options of synthesis.")
        pairs = read_pairs(path) if edited else synthesize(path, synthesis)
        # Splits are read one at a time, and there can be too many pairs to hold.
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._pictures: Pictures
        given: dict[tuple[str, str], None] = {}
        for pair in pairs:
            if not given:
                self._pictures = _find_pictures(pair.image, path, images)
            given[(key := self._pictures.key(pair.image)), pair.split] = None
            self._spool.write(msgspec.json.encode(pair._replace(image=key)) + b"\n")
        if not given:
            raise UserError(f"No question could be made from {path}. It needs English sentences.")
        self._splits = _divide(list(given))
        self.generated = self._pictures.generated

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
        return self._pictures.collection

    def picture_source(self, root: Path) -> Path:
        return self._pictures.folder

    def spell(self, answer: str) -> str:
        return re.sub("^(an?|the) ", "", " ".join(answer.lower().split()))

    @classmethod
    def key_of(cls, name: str, file_stem: str = "") -> str:
        return CocoRelease.key_of(name)

    @classmethod
    def pictures(cls, dataset: Dataset, folder: Path) -> dict[str, Path]:
        if dataset.collection.startswith(COLLECTION_PREFIX):
            return Custom.pictures(dataset, folder)
        return (CocoRelease if dataset.collection == COLLECTION else Clevr).pictures(
            dataset, folder
        )


def _find_pictures(first: str, path: Path, images: Path | None) -> Pictures:
    """COCO's photographs and generated scenes keep the keys that their questions know them by."""
    from data_prep.captions.reading import is_about_coco

    beside = path if path.is_dir() else path.parent
    own = PictureFolder(images or beside)
    # A name alone counts only if it says COCO, and there is no picture to go by.
    if is_about_coco(path) or (Path(first).name.startswith("COCO_") and not own.candidates(first)):
        folder = beside.parent if beside.name == "annotations" else beside
        return Pictures(COLLECTION, images or folder, _coco_key)
    if SCENE_NAME.fullmatch(first) and (scenes := scene_files(Source(beside))):
        key = functools.partial(re.sub, r"\.png$", "")
        return Pictures(scene_collection(scenes), beside, key, Clevr(beside).generated)

    def own_key(name: str) -> str:
        try:
            return own.key(name)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None

    return Pictures(own.collection, own.folder, own_key)


def _coco_key(name: str) -> str:
    if not COCO_NAME.fullmatch(Path(name).name):
        raise UserError(f"{name} is among COCO's pictures but is not one. Prepare it apart.")
    return CocoRelease.key_of(Path(name).stem)


def _divide(given: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """The source's own splits if one is `train`. Otherwise some pictures are set aside, by content,
    and with few pictures each side still gets one."""
    if any(split == "train" for _, split in given):
        return {(key, split): split or "train" for key, split in given}
    lots = [zlib.crc32(content_of(key).encode()) / 2**32 for key, _ in given]
    limit = min(max(VAL_SHARE, min(lots)), max(lots) - 2**-32)
    return {both: "val" if lot <= limit else "train" for both, lot in zip(given, lots, strict=True)}
