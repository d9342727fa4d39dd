"""Region features on disk: ArrayRecord shards with one record for each image.

A record is its N boxes in float32, then its N x D features in float16, little-endian. A shard
counts once its index, `SHARD.json`, exists, so an interrupted job loses one shard at most.
"""

import contextlib
import dataclasses
import logging
import shlex
import uuid
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from array_record.python import array_record_data_source, array_record_module
from jaxtyping import Bool, Float, Float16, Float32, Int

from universal_vqa.data.question import content_of
from universal_vqa.errors import UserError
from universal_vqa.files import check_format, read_json, sole_writer, write_json

logger = logging.getLogger(__name__)

FORMAT = 2  # version 1 lacks the extractor's precision
SHARD_BYTES = 256 << 20
BOX_BYTES = 16
IMPORTED = {"imported": True}  # the settings of features that the user computed, without boxes


@dataclasses.dataclass(frozen=True)
class Extractor:
    """What made a set of features. Two sets are interchangeable only if all of this agrees."""

    kind: str
    width: int
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # as JSON gives them
    origin: str = dataclasses.field(default="", compare=False, repr=False)  # of its weights
    # Of its arithmetic, if that is known. The types allowed agree within 1%, so it need not match.
    precision: str = dataclasses.field(default="", compare=False, repr=False)

    @property
    def is_imported(self) -> bool:
        """Such features do not say which weights made them."""
        return self.kind == "bottom_up" or self.settings == IMPORTED

    @property
    def flags(self) -> str:
        """Those of `uvqa extract` that make such features."""
        values = {"from": self.origin, **self.settings.get("options", self.settings)}
        values["from"] = "FILES" if self.is_imported else values["from"]
        values["grids"] = ",".join(map(str, values.get("grids", ())))
        given = (f"--{key}={values[key]}" for key in ("from", "grids", "size") if values.get(key))
        return shlex.join(["--features", self.kind, *given])


class Regions(NamedTuple):
    """Several images' regions, padded with zeros."""

    features: Float16[np.ndarray, "I N D"]
    boxes: Float32[np.ndarray, "I N 4"]  # x1, y1, x2, y2 as fractions of the image
    mask: Bool[np.ndarray, "I N"]

    @classmethod
    def blank(cls, images: int, slots: int, width: int) -> Regions:
        features = np.zeros((images, slots, width), np.float16)
        boxes = np.zeros((images, slots, 4), np.float32)
        return cls(features, boxes, np.zeros((images, slots), bool))


class ImageRows(Mapping[str, int]):
    """Each image's row in a store. A user's picture is found by its content, under any name."""

    def __init__(self, images: Sequence[str]):
        self._images, self._names = images, set(images)
        self._rows = {content_of(image): row for row, image in enumerate(images)}

    def __getitem__(self, image: str) -> int:
        return self._rows[content_of(image)]

    def __iter__(self) -> Iterator[str]:
        return (self._images[row] for row in self._rows.values())

    def __len__(self) -> int:
        return len(self._rows)

    def stored_name(self, image: str) -> str:
        """What the picture was called when it was extracted."""
        return image if image in self._names or image not in self else self._images[self[image]]


def read_extractor(folder: Path) -> Extractor:
    metadata = read_json(folder / "store.json")
    check_format(metadata.pop("format"), FORMAT, folder)
    return Extractor(**metadata)


def stored_images(folder: Path) -> list[str]:
    """From the indexes alone, so also of a store that needs repair."""
    return [image for path in folder.glob("shard-*.json") for image in read_json(path)["images"]]


class FeatureStore:
    def __init__(self, folder: Path):
        self.folder, self.extractor = folder, read_extractor(folder)
        indexes = {path: read_json(path) for path in sorted(folder.glob("shard-*.json"))}
        self.shards = [path.with_suffix(".array_record") for path in indexes]
        self._ends = np.cumsum([len(index["images"]) for index in indexes.values()])
        self.rows = ImageRows([image for index in indexes.values() for image in index["images"]])
        self.counts = np.array([n for index in indexes.values() for n in index["regions"]], int)
        self._records: Any = None
        for shard, index in zip(self.shards, indexes.values(), strict=True):
            if not _has_size(shard, index["bytes"]):
                raise self._damaged(shard, "is missing or cut short")

    def read(self, rows: Sequence[int], slots: int = 0) -> Regions:
        """Those images, padded to `slots` regions, or else to the most that one of them has."""
        chosen = np.array(rows)
        out = Regions.blank(len(chosen), slots or self.counts[chosen].max(), self.extractor.width)
        self.read_into(out, range(len(chosen)), chosen)
        return out

    def checksum(self, image: str) -> int:
        return zlib.crc32(self.read([self.rows[image]]).features.tobytes())

    def read_into(self, out: Regions, places: Sequence[int], rows: Int[np.ndarray, " I"]) -> None:
        """Puts the image in each of `rows` at its place in `out`."""
        if self._records is None:
            paths = [str(shard) for shard in self.shards]
            self._records = array_record_data_source.ArrayRecordDataSource(paths)
        for place, row in zip(places, rows.tolist(), strict=True):
            try:
                record, count = self._records[row], self.counts[row]
            except RuntimeError as error:
                shard = self.shards[self._ends.searchsorted(row, "right")]
                raise self._damaged(shard, f"cannot be read ({error})") from error
            out.boxes[place, :count] = np.frombuffer(record, "<f4", 4 * count).reshape(count, 4)
            features = np.frombuffer(record, "<f2", offset=BOX_BYTES * count)
            out.features[place, :count] = features.reshape(count, -1)
            out.mask[place, :count] = True

    def _damaged(self, shard: Path, problem: str) -> UserError:
        return UserError(
            f"{shard} {problem}. To repair it, run `uvqa extract DATASET --features "
            f"{self.folder.name}`."
        )


class StoreWriter:
    def __init__(self, folder: Path, width: int, prefix: str, present: set[str]):
        self.folder, self.width, self.prefix, self.present = folder, width, prefix, present
        self._regions: dict[str, int] = {}  # of the open shard
        self._bytes = 0

    def __contains__(self, image: str) -> bool:
        return content_of(image) in self.present

    def add(
        self, image: str, features: Float[np.ndarray, "N D"], boxes: Float[np.ndarray, "N 4"]
    ) -> None:
        self.add_record(image, self._encode(image, features, boxes), len(features))

    def add_record(self, image: str, record: bytes, regions: int) -> None:
        if not self._regions:
            self._path = self.folder / f"{self.prefix}{uuid.uuid4().hex}.array_record"
            # One record to a group, uncompressed, reads five times faster at random.
            options = "group_size:1,uncompressed"
            self._shard = array_record_module.ArrayRecordWriter(str(self._path), options)
        with self._writing():
            self._shard.write(record)
        self._regions[image] = regions
        self.present.add(content_of(image))
        self._bytes += len(record)
        if self._bytes >= SHARD_BYTES:
            self.commit()

    def commit(self) -> None:
        """Makes everything added so far survive a kill."""
        regions, self._regions, self._bytes = self._regions, {}, 0
        if regions:
            with self._writing():
                self._shard.close()
            index = {"images": list(regions), "regions": list(regions.values())}
            write_json(
                self._path.with_suffix(".json"), index | {"bytes": self._path.stat().st_size}
            )

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            self._regions = {}  # the open shard is lost, and must not be committed
            raise UserError(
                f"Could not write {self._path} ({error}). Free some disk space, then run the "
                "same command to continue."
            ) from error

    def _encode(self, image: str, features: np.ndarray, boxes: np.ndarray) -> bytes:
        count = len(features)
        if not count or features.shape != (count, self.width) or boxes.shape != (count, 4):
            raise UserError(
                f"Image {image} has features of shape {features.shape} and boxes of shape "
                f"{boxes.shape}; expected (N, {self.width}) and (N, 4) with N of at least 1."
            )
        if not (np.abs(features).max() <= np.finfo(np.float16).max and np.isfinite(boxes).all()):
            raise UserError(f"Image {image} has values that are not finite in half precision.")
        return boxes.astype("<f4").tobytes() + features.astype("<f2").tobytes()


@contextlib.contextmanager
def writing_store(folder: Path, extractor: Extractor, part: int = 0) -> Iterator[StoreWriter]:
    """Adds to a store, keeping finished work whatever ends the block.

    Processes that divide the images between them each take another `part`.
    """
    prefix = f"shard-{part}-"
    with sole_writer(folder, f".lock-{part}"):
        if not any(folder.glob("shard-*.json")):
            write_json(folder / "store.json", {"format": FORMAT} | dataclasses.asdict(extractor))
        store = FeatureStore(folder)
        if store.extractor != extractor:
            raise UserError(
                f"{folder} holds features made by {store.extractor}, which cannot be mixed with "
                f"those of {extractor}. Give the new ones a name of their own, as in "
                f"--features {extractor.kind}@other."
            )
        for unfinished in set(folder.glob(f"{prefix}*.array_record")) - set(store.shards):
            unfinished.unlink()
        writer = StoreWriter(folder, extractor.width, prefix, set(map(content_of, store.rows)))
        try:
            yield writer
        finally:
            writer.commit()


def repair_store(folder: Path) -> None:
    """Reads every record. A damaged shard is set aside, after its intact records are copied."""
    with sole_writer(folder, ".lock-0"):
        for path in sorted(folder.glob("shard-*.json")):
            index, shard = read_json(path), path.with_suffix(".array_record")
            rows = range(len(index["images"]))
            if _has_size(shard, index["bytes"]) and all(_records(shard, rows)):
                continue
            writer = StoreWriter(folder, read_extractor(folder).width, "shard-0-", set())
            for row, record in enumerate(_records(shard, rows)):
                if record:
                    writer.add_record(index["images"][row], record, index["regions"][row])
            writer.commit()
            for file in filter(Path.exists, (path, shard)):
                file.replace(folder / f"damaged-{file.name}")
            logger.warning(
                f"{shard} was damaged, and is set aside as damaged-{shard.name}. "
                f"{len(rows) - len(writer.present):,} of its images need their features again."
            )


def _has_size(shard: Path, size: int) -> bool:
    return shard.exists() and shard.stat().st_size == size


def _records(shard: Path, rows: range) -> Iterator[bytes]:
    """Empty for one that cannot be read. ArrayRecord checks each against its own hash."""
    reader = array_record_module.ArrayRecordReader(str(shard), "readahead_buffer_size:0")
    for row in rows:
        try:
            yield reader.read([row])[0]
        except RuntimeError, IndexError:
            yield b""
