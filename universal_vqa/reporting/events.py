"""Reading a run's TensorBoard events, for which TensorBoard's own reader is a large dependency."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorboardX.proto.event_pb2 import Event

# A record is its length, a checksum, its content and another checksum.
HEADER, CHECKSUM_BYTES = struct.Struct("<QI"), 4

Curve = list[tuple[int, float]]  # steps and values


def read_curves(run: Path, tags: Sequence[str]) -> dict[str, Curve]:
    """Where a resumed run went over steps again, its values replace the earlier ones."""
    curves: dict[str, Curve] = {tag: [] for tag in tags}
    for path in sorted(run.glob("events.out.tfevents.*")):  # named by the time that they began
        for event in _events(path):
            for value in event.summary.value:
                if (curve := curves.get(value.tag)) is not None:
                    while curve and curve[-1][0] >= event.step:
                        curve.pop()
                    curve.append((event.step, value.simple_value))
    return curves


def _events(path: Path) -> Iterator[Event]:
    """Up to the first broken record, with which the file of a killed run can end."""
    data, start = path.read_bytes(), HEADER.size
    while start <= len(data):
        end = start + HEADER.unpack_from(data, start - HEADER.size)[0]
        if end > len(data):
            return
        try:
            yield Event.FromString(data[start:end])
        except DecodeError:
            return
        start = end + CHECKSUM_BYTES + HEADER.size
