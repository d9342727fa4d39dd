"""VQAv2's files at any size, made by repeating a sample under new ids."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from data_prep.datasets.vqa import Vqa2

IMAGE_IDS = 1_000_000  # above COCO's, so each repeat has ids of its own


def repeat_sample(sample: Path, folder: Path, split: str, count: int) -> None:
    """`sample` is a --source with some of VQAv2's training questions and their annotations."""
    release = Vqa2(sample)
    for key, file in (
        ("questions", release.question_files["train"]),
        ("annotations", release.annotation_files["train"]),
    ):
        records = sorted(file.records(key, dict), key=lambda record: record["question_id"])
        repeated = (_renumbered(record, n) for n in itertools.count() for record in records)
        path = folder / file.name.replace("train", split)
        _write_list(path, key, itertools.islice(repeated, count))


def _renumbered(record: dict[str, Any], repeat: int) -> dict[str, Any]:
    return record | {
        "image_id": record["image_id"] + repeat * IMAGE_IDS,
        "question_id": record["question_id"] + repeat * IMAGE_IDS * 1000,
    }


def _write_list(path: Path, key: str, records: Iterable[dict[str, Any]]) -> None:
    with path.open("w") as file:
        file.write(f'{{"{key}": [')
        file.writelines(", " * bool(n) + json.dumps(record) for n, record in enumerate(records))
        file.write("]}")
