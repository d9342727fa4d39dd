"""A user's own features in .npy, .npz or safetensors files, read one image at a time."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.datasets.rows import text_lines
from data_prep.features.bottom_up_files import Entry, Loaded, naming
from data_prep.source import File
from universal_vqa.errors import UserError

SUFFIXES = (".npy", ".npz", ".safetensors")
FEATURES = ("features", "x", "feat", "embeddings")
NAMES = ("names", "ids", "image_ids", "images")
WHOLE_PICTURE = np.array([[0, 0, 1, 1]], np.float32)

Arrays = dict[str, Callable[[], Any]]  # each is read only when it is called


def array_entries(origin: Path) -> Iterator[Entry]:
    """`origin` is a file, or a folder of files that each hold one image or many."""
    paths = [origin] if origin.is_file() else sorted(origin.rglob("[!.]*"))
    if not (paths := [path for path in paths if path.suffix.lower() in SUFFIXES]):
        raise UserError(f"{origin} has no .npy, .npz or .safetensors file. Give another --from.")
    for path in paths:
        name = path.stem if path == origin else path.relative_to(origin).with_suffix("").as_posix()
        with naming(path), _opened(path) as arrays:
            for image, read in _images(arrays, path, name):
                yield Entry(
                    image, File(path), f", image {image}", functools.partial(_regions, read)
                )


def _images(arrays: Arrays, path: Path, name: str) -> Iterator[tuple[str, Callable[[], Any]]]:
    key = next(filter(arrays.__contains__, FEATURES), None)
    if names := _names(arrays, path):
        others = [other for other in arrays if other not in NAMES]
        if not key and len(others) != 1:
            raise ValueError(f"of {', '.join(others[:5])}, none is called {FEATURES[0]}")
        if len(stacked := arrays[key or others[0]]()) != len(names):
            raise ValueError(f"it has {len(stacked):,} rows, for {len(names):,} names")
        for row, image in enumerate(names):
            yield image, functools.partial(stacked.__getitem__, row)
    elif key:
        yield name, arrays[key]
    else:
        yield from arrays.items()


def _names(arrays: Arrays, path: Path) -> Sequence[str]:
    """Of the rows of one array that holds many images: in the file, or on the lines of a .txt."""
    if key := next(filter(arrays.__contains__, NAMES), None):
        return arrays[key]().astype(str).tolist()
    if (listing := path.with_name(f"{path.stem}_names.txt")).is_file():
        return [line.strip() for line in text_lines(listing) if line.strip()]
    return []


def _regions(read: Callable[[], Any]) -> Loaded:
    """Without boxes, each region is taken to cover the picture."""
    features = np.atleast_2d(read())
    if features.ndim == 3 and len(features) == 1:  # a batch of one
        features = features[0]
    if features.ndim != 2:
        raise ValueError(f"its shape is {features.shape}, and must be (width) or (regions, width)")
    return features, WHOLE_PICTURE.repeat(len(features), 0)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Arrays]:
    if (suffix := path.suffix.lower()) == ".npy":
        yield {FEATURES[0]: functools.partial(np.load, path, mmap_mode="r")}
    elif suffix == ".npz":
        with np.load(path) as stored:
            names = {key: FEATURES[0] if stored.files == ["arr_0"] else key for key in stored}
            yield {name: functools.partial(stored.get, key) for key, name in names.items()}
    else:
        import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
        import safetensors

        try:
            with safetensors.safe_open(path, "np") as file:
                yield {key: functools.partial(file.get_tensor, key) for key in file.keys()}  # noqa: SIM118
        except safetensors.SafetensorError as error:
            raise ValueError(error) from error
