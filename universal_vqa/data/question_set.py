"""Questions on disk: a TFDS dataset in ArrayRecord shards, holding strings."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
import tensorflow_datasets as tfds
from array_record.python import array_record_module
from google.protobuf.json_format import ParseError
from tensorflow_datasets.proto import tf_example_pb2

from universal_vqa.data.catalog import FORMAT, Dataset
from universal_vqa.data.question import Question
from universal_vqa.errors import UserError

QUESTIONS_PER_SHARD = 250_000
READ_AT_ONCE = 8192
NAME = "universal_vqa_questions"
SHARD_NAME = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_INDEX}"

Encoded = Sequence[bytes]  # a question's fields: three of text, then four of JSON


def encode(question: Question) -> Encoded:
    return [*map(str.encode, question[:3]), *map(msgspec.json.encode, question[3:])]


def write_splits(folder: Path, splits: Mapping[str, Iterable[Encoded]]) -> None:
    """Writes encoded questions in their order, holding one at a time.

    A `DatasetBuilder` would buffer a gigabyte to sort them and look itself up on the network, and
    TFDS's general serialiser would take most of the time.
    """
    version = tfds.core.Version(f"{FORMAT}.0.0")
    identity = tfds.core.DatasetIdentity(NAME, version, str(folder), __name__)
    features = tfds.features.FeaturesDict({name: tfds.features.Text() for name in Question._fields})
    info = tfds.core.DatasetInfo(builder=identity, features=features, disable_shuffling=True)
    info.set_file_format("array_record")
    written = [_write_split(folder, split, iter(records)) for split, records in splits.items()]
    info.set_splits(tfds.core.SplitDict(written))
    info.write_to_directory(folder)


def _write_split(folder: Path, split: str, records: Iterator[Encoded]) -> tfds.core.SplitInfo:
    names = tfds.core.ShardedFileTemplate(folder, SHARD_NAME, NAME, split, "array_record")
    lengths: list[int] = []
    size = 0
    for first in records:
        path = names.sharded_filepath(shard_index=len(lengths), num_shards=None)
        rest = itertools.islice(records, QUESTIONS_PER_SHARD - 1)
        lengths.append(_write_shard(Path(path), itertools.chain([first], rest)))
        size += Path(path).stat().st_size
    return tfds.core.SplitInfo(split, lengths, size, filename_template=names)


def _write_shard(path: Path, records: Iterable[Encoded]) -> int:
    count = 0
    try:
        writer = array_record_module.ArrayRecordWriter(str(path), "group_size:1,uncompressed")
        for record in records:
            example = tf_example_pb2.Example()
            stored = example.features.feature
            for name, value in zip(Question._fields, record, strict=True):
                stored[name].bytes_list.value.append(value)
            writer.write(example.SerializeToString())
            count += 1
        writer.close()
    except RuntimeError as error:
        raise UserError(f"Could not write {path} ({error}). Is the disk full?") from error
    return count


def read_questions(dataset: Dataset, split: str, most: int = 0) -> Iterator[Question]:
    """All of them, or `most`, evenly spaced."""
    dataset.check_split(split)
    try:
        records = tfds.builder_from_directory(dataset.folder).as_data_source(
            split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
        )
        rows = range(0, len(records), -(-len(records) // most) if most else 1)
        for start in range(0, len(rows), READ_AT_ONCE):
            yield from map(_decode, records.__getitems__(list(rows[start : start + READ_AT_ONCE])))
    except (OSError, RuntimeError, ValueError, ParseError) as error:
        raise UserError(f"{dataset.folder} is damaged ({error}). Prepare it again.") from error


def _decode(record: bytes) -> Question:
    # TFDS's own decoder is general, and thirty times slower.
    stored = tf_example_pb2.Example.FromString(record).features.feature
    fields = [stored[name].bytes_list.value[0] for name in Question._fields]
    return Question._make([*map(bytes.decode, fields[:3]), *map(msgspec.json.decode, fields[3:])])
