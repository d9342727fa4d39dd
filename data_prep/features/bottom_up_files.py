"""The files that bottom-up features come in, read one image at a time."""

import contextlib
import functools
import logging
import pickle
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pybase64
from jaxtyping import Float

from data_prep.source import File
from universal_vqa.errors import UserError, require_extra
from universal_vqa.files import limited_lines

logger = logging.getLogger(__name__)

TSV_COLUMNS = ("image_id", "image_w", "image_h", "num_boxes", "boxes", "features")
LXMERT_COLUMNS = 10  # img_id, img_h, img_w, four of labels, then the last three of those above
DAMAGED_IN_TEST2014 = {"300104", "147295", "321486"}  # in the published adaptive features
HDF5_CACHE_BYTES = 128 << 20

Loaded = tuple[Float[np.ndarray, "N D"], Float[np.ndarray, "N 4"]]  # boxes as fractions


class Entry(NamedTuple):
    """An image, which costs little until it is loaded. Load it before taking the next."""

    name: str
    file: File
    place: str
    read: Callable[[], Loaded]

    def load(self) -> Loaded:
        with naming(f"{self.file}{self.place}"):
            features, boxes = self.read()
            if features.ndim != 2 or not features.size or boxes.shape != (len(features), 4):
                raise ValueError(f"features of shape {features.shape}, boxes of {boxes.shape}")
            return np.asarray(features, np.float32), boxes.clip(0, 1)


@contextlib.contextmanager
def naming(where: object) -> Iterator[None]:
    malformed = (ValueError, LookupError, TypeError, AttributeError)
    damaged = (OSError, EOFError, zipfile.BadZipFile, zlib.error)
    try:
        yield
    except (*malformed, *damaged) as error:
        raise UserError(
            f"{where} is cut short or in an unknown layout ({error}). Replace the file and run "
            "the command again; the images imported so far are kept."
        ) from error


def _fractions(pixels: Float[np.ndarray, "N 4"], width: Any, height: Any) -> np.ndarray:
    size = np.array([width, height], np.float32).reshape(2)
    if not size.min() > 0:
        raise ValueError(f"an image of {width} by {height} pixels")
    return pixels / np.tile(size, 2)


def tsv_entries(file: File) -> Iterator[Entry]:
    """The published form (Anderson et al., CVPR 2018), or LXMERT's."""
    with file.open() as content:
        for number, line in enumerate(limited_lines(content, file), 1):
            name = line[:1000].split(b"\t")[0].decode("utf-8-sig", "replace").strip()
            entry = Entry(name, file, f", line {number}", functools.partial(_tsv_row, line))
            if name not in ("image_id", "img_id") and not line.isspace() and not _is_damaged(entry):
                yield entry


def _is_damaged(entry: Entry) -> bool:
    """Whether it is one of the rows that everybody's copy has broken."""
    if entry.name in DAMAGED_IN_TEST2014 and "test2014" in entry.file.name:
        try:
            entry.load()
        except UserError:
            logger.warning(f"{entry.file}{entry.place} was published damaged, and is left out.")
            return True
    return False


def _tsv_row(line: bytes) -> Loaded:
    last_tab = line.rfind(b"\t")
    cells = line[:last_tab].split(b"\t")
    if len(cells) == LXMERT_COLUMNS - 1:
        cells = [cells[0], cells[2], cells[1], *cells[-2:]]
    if len(cells) != len(TSV_COLUMNS) - 1:
        raise ValueError(f"expected the columns {', '.join(TSV_COLUMNS)}")
    width, height, count = map(int, cells[1:4])
    boxes, features = _floats(memoryview(cells[4])), _floats(memoryview(line)[last_tab + 1 :])
    return features.reshape(count, -1), _fractions(boxes.reshape(count, 4), width, height)


def _floats(cell: memoryview) -> np.ndarray:
    """Copying the cell would take longer than decoding it."""
    start = 2 * (cell[:2] == b"b'")  # the published script writes b'...' under Python 3
    ending = bytes(cell[-4:])
    end = len(cell) - len(ending) + len(ending.rstrip(b"'\r\n"))
    return np.frombuffer(pybase64.b64decode(cell[start:end], validate=True), "<f4")


def npz_entries(file: File) -> Iterator[Entry]:
    """One image, named like COCO_val2014_000000000042.jpg.npz or 42.npz."""
    name = file.path.stem.removesuffix(".jpg").removesuffix(".png")
    yield Entry(name, file, "", functools.partial(_npz_arrays, file.path))


def _npz_arrays(path: Path) -> Loaded:
    with np.load(path, allow_pickle=False) as stored:

        def first(*names: str) -> np.ndarray:
            for name in filter(stored.__contains__, names):
                return stored[name]
            raise ValueError(f"no array is called {' or '.join(names)}")

        features, boxes = first("x", "features", "feat"), first("bbox", "boxes")
        width, height = first("image_w", "img_w", "width"), first("image_h", "img_h", "height")
    # OpenVQA's files have a column for each box.
    features = features if len(features) == len(boxes) else features.T
    return features, _fractions(boxes, width, height)


def hdf5_entries(file: File) -> Iterator[Entry]:
    require_extra("hdf5", "h5py", f"Reading {file}")
    import h5py

    with naming(file), h5py.File(file.path, rdcc_nbytes=HDF5_CACHE_BYTES) as stored:
        arrays = dict(stored)
        rows = _gqa_rows if "bboxes" in arrays else _mapped_rows
        for name, read in rows(arrays, file.path):
            yield Entry(name, file, f", image {name}", read)


def _mapped_rows(arrays: dict[str, Any], path: Path) -> Iterator[tuple[str, Callable[[], Loaded]]]:
    """A fixed number of boxes for each image, or all boxes stacked and `pos_boxes` to find them."""
    boxes = "box_features" if "box_features" in arrays else "spatial_features"  # RAMEN's or BAN's
    if absent := {"image_features", boxes} - arrays.keys():
        raise ValueError(f"it has no {' or '.join(sorted(absent))}")

    def read(row: int) -> Loaded:
        rows = slice(*arrays["pos_boxes"][row]) if "pos_boxes" in arrays else row
        return arrays["image_features"][rows], arrays[boxes][rows][:, :4]

    for name, row in sorted(_row_of_each_image(path).items(), key=lambda pair: int(pair[1])):
        yield str(name), functools.partial(read, int(row))


def _gqa_rows(arrays: dict[str, Any], path: Path) -> Iterator[tuple[str, Callable[[], Loaded]]]:
    """gqa_objects_N.h5, padded to 100 boxes and indexed by gqa_objects_info.json."""

    def read(image: dict[str, int]) -> Loaded:
        rows = image["idx"], slice(image["objectsNum"])
        boxes = _fractions(arrays["bboxes"][rows], image["width"], image["height"])
        return arrays["features"][rows], boxes

    prefix, _, number = path.stem.rpartition("_")
    index = File(path.with_name(f"{prefix}_info.json")).read(dict[str, dict[str, int]])
    for name, image in sorted(index.items(), key=lambda pair: pair[1]["idx"]):
        if image["file"] == int(number):
            yield name, functools.partial(read, image)


def _row_of_each_image(path: Path) -> dict[Any, Any]:
    as_json, pickled = (
        path.with_name(path.stem + end) for end in ("_ids_map.json", "_imgid2idx.pkl")
    )
    if as_json.exists():
        return File(as_json).read(dict)["image_id_to_ix"]
    if not pickled.exists():
        raise UserError(f"{path} has no image ids. Put {pickled.name} or {as_json.name} beside it.")
    try:
        with pickled.open("rb") as file:
            return _PlainUnpickler(file, encoding="latin-1").load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise UserError(
            f"{pickled} is not a plain dictionary of ids and rows ({error}). Save the same map as "
            f'{as_json.name}, in the form {{"image_id_to_ix": {{"42": 0}}}}.'
        ) from error


class _PlainUnpickler(pickle.Unpickler):
    """With no class or function to call, a pickle can build only numbers, text and containers."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it would run {module}.{name}")


READERS = {".tsv": tsv_entries, ".npz": npz_entries, ".h5": hdf5_entries, ".hdf5": hdf5_entries}
