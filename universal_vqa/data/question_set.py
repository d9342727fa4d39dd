"""Questions on disk: a TFDS dataset in ArrayRecord shards, holding strings."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from tensorflow_datasets.proto import tf_example_pb2

from universal_vqa.data.catalog import FORMAT, Dataset
from universal_vqa.data.question import Question
from universal_vqa.errors import UserError

QUESTIONS_PER_SHARD = 250_000
READ_AT_ONCE = 8192
JSON_FIELDS = ("answers", "types", "details", "targets")


def encode(question: Question) -> dict[str, str]:
    return {
        field: json.dumps(value) if field in JSON_FIELDS else value
        for field, value in question._asdict().items()
    }


def write_splits(folder: Path, splits: Mapping[str, Iterable[dict[str, str]]]) -> None:
    """Writes encoded questions in their order, holding one at a time.

    A `DatasetBuilder` would buffer a gigabyte to sort them and look itself up on the network.
    """
    identity = tfds.core.DatasetIdentity(
        "universal_vqa_questions", tfds.core.Version(f"{FORMAT}.0.0"), str(folder), __name__
    )
    features = tfds.features.FeaturesDict({name: tfds.features.Text() for name in Question._fields})
    info = tfds.core.DatasetInfo(builder=identity, features=features, disable_shuffling=True)
    writer = tfds.core.SequentialWriter(info, QUESTIONS_PER_SHARD, file_format="array_record")
    writer.initialize_splits(list(splits))
    writer.add_examples(splits)
    writer.close_all()


def read_questions(dataset: Dataset, split: str) -> Iterator[Question]:
    dataset.check_split(split)
    try:
        records = tfds.builder_from_directory(dataset.folder).as_data_source(
            split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
        )
        for start in range(0, len(records), READ_AT_ONCE):
            rows = list(range(start, min(start + READ_AT_ONCE, len(records))))
            yield from map(_decode, records.__getitems__(rows))
    except (OSError, RuntimeError, ValueError) as error:
        raise UserError(f"{dataset.folder} is damaged ({error}). Prepare it again.") from error


def _decode(record: bytes) -> Question:
    # TFDS's own decoder is general, and thirty times slower.
    stored = tf_example_pb2.Example.FromString(record).features.feature
    fields: list[Any] = [stored[name].bytes_list.value[0].decode() for name in Question._fields]
    return Question(*fields[:3], *json.loads(f"[{','.join(fields[3:])}]"))
