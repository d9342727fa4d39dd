"""Preparing a dataset from Python, for layouts that `uvqa prepare` does not read."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from data_prep.captions.synthesis import Options
from data_prep.datasets.captions import Captions
from data_prep.datasets.custom import Custom
from data_prep.datasets.release import Release
from data_prep.prepare import prepare
from universal_vqa.data.catalog import Dataset, data_root
from universal_vqa.errors import choose


def prepare_records(
    records: Iterable[Mapping[str, Any]],
    name: str,
    *,
    kind: str = "custom",
    images: str | os.PathLike = ".",
    columns: Mapping[str, str] | None = None,
    as_split: str = "",
    skip_bad_rows: bool = False,
    no_pictures: bool = False,
    data_dir: str | os.PathLike | None = None,
) -> Dataset:
    """Does what `uvqa prepare` does with a table's rows. `uvqa extract NAME` is the next step.

    Args:
        records: Dictionaries with a table's columns, read once. An `image` is a file's name, a
            file's bytes or a PIL image.
        name: What configs will call the dataset.
        kind: `custom` for questions, or `captions`, which become questions on one core.
        images: The folder of the pictures that the records name.
        columns: Your keys, by field, as in {"question": "prompt"}.
        as_split, skip_bad_rows, no_pictures, data_dir: The command's flags.
    """
    root = data_root(data_dir)
    # A further process would run the caller's script again, unless that guards against it.
    captions = functools.partial(Captions, synthesis=Options(workers=1))
    readers: dict[str, Callable[..., Release]] = {"custom": Custom, "captions": captions}
    release = choose(readers, kind, "kind of records")(
        Path(images, f"<{name}>"),  # what messages call the records
        records=records,
        columns=columns or {},
        as_split=as_split,
        skip_bad_rows=skip_bad_rows,
        no_pictures=no_pictures,
        root=root,
    )
    return prepare(release, kind, name, root)
