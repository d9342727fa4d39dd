"""Where a run's metrics go. CLU's writers import TensorFlow, so only their interface is used."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from universal_vqa.files import replacing


class MetricWriter(Protocol):
    """Anything with this method, such as one of `clu.metric_writers`."""

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        """Takes values by names such as `train/loss` and `held_out/score`."""


class JsonLinesWriter:
    """`metrics.jsonl`, less the lines past `step`, which a killed run may have left."""

    def __init__(self, workdir: Path, step: int):
        self._path = workdir / "metrics.jsonl"
        lines = self._path.read_text().splitlines(keepends=True) if self._path.exists() else []
        kept = [line for line in lines if line.endswith("}\n") and json.loads(line)["step"] <= step]
        with replacing(self._path) as partial:
            partial.write_text("".join(kept))

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps({"step": step, **scalars}) + "\n")


class TensorBoardWriter:
    def __init__(self, workdir: Path, step: int):
        # `SummaryWriter` would wait for ever once a full disk had ended its thread.
        self._events = EventsWriter(str(workdir / "events"))
        # TensorBoard drops the events from that step on.
        self._record(step + 1, session_log=SessionLog(status=SessionLog.START))

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        for name, value in scalars.items():
            self._record(step, summary=scalar(name, value))

    def close(self) -> None:
        self._events.close()

    def _record(self, step: int, **content: Any) -> None:
        self._events.write_event(Event(wall_time=time.time(), step=step, **content))
        self._events.flush()
