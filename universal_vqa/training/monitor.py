"""What a person watches during training: a progress bar, a line per epoch, and TensorBoard."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar
from tqdm import tqdm

from universal_vqa.training import runtime
from universal_vqa.training.step import Gauges

BAR = "{percentage:3.0f}%|{bar}| step {n_fmt}/{total_fmt}, {remaining} left{postfix}"


class Monitor:
    def __init__(self, workdir: Path, step: int, total: int, batch_size: int, unit: str):
        first = runtime.is_first_process()
        # `SummaryWriter` would wait for ever once a full disk had ended its thread.
        self._events = EventsWriter(str(workdir / "events")) if first else None
        # TensorBoard drops the events from that step on, which a killed run may have left.
        self._record(step + 1, session_log=SessionLog(status=SessionLog.START))
        self._bar = tqdm(total=total, initial=step, bar_format=BAR, disable=None if first else True)
        self._batch_size, self._unit, self._summary = batch_size, unit, ""
        self.begin_epoch(step, {})

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        if self._events:
            self._events.close()

    def begin_epoch(self, step: int, tallies: dict) -> None:
        self._step, self._tallies = step, tallies
        self._clock, self._waited = time.perf_counter(), 0.0

    @contextlib.contextmanager
    def waiting_for_input(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._waited += time.perf_counter() - start

    def log(self, gauges: Gauges) -> None:
        """Reports the steps since the last call. `gauges` is on the host."""
        step, seconds = int(gauges.step), time.perf_counter() - self._clock
        values = {"rate": float(gauges.rate)}
        for name, tally in gauges.tallies.items():
            before = self._tallies.get(name)
            total, count = (before.total, before.count) if before else (0, 0)
            values[name] = float((tally.total - total) / (tally.count - count))
        values[f"{self._unit}_per_s"] = speed = (step - self._step) * self._batch_size / seconds
        values["input_wait"] = self._waited / seconds
        for name, value in values.items():
            self._record(step, summary=scalar(f"train/{name}", value))
        self._summary = f"{speed:,.0f} {self._unit}/s, {values['input_wait']:.0%} waiting for input"
        self._bar.set_postfix_str(f"loss {values['loss']:.4f}, {self._summary}", refresh=False)
        self._bar.update(step - self._step)
        self.begin_epoch(step, gauges.tallies)

    def end_epoch(self, epoch: int, loss: float, score: float | None) -> None:
        line = f"epoch {epoch}: loss {loss:.4f}"
        if score is not None:
            self._record(self._step, summary=scalar("held_out/score", score))
            line += f", held-out score {score:.2f}"
        with tqdm.external_write_mode():
            print(f"{line} ({self._summary})", flush=True)

    def _record(self, step: int, **content: Any) -> None:
        if self._events:
            self._events.write_event(Event(wall_time=time.time(), step=step, **content))
            self._events.flush()
