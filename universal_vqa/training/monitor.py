"""What a person watches during training: a progress bar, a line for each epoch, and metrics."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from clu.metrics import Average
from tqdm import tqdm

from universal_vqa.parallel import distributed
from universal_vqa.tasks.task import Task
from universal_vqa.training.step import Counters
from universal_vqa.training.writers import JsonLinesWriter, MetricWriter, TensorBoardWriter

logger = logging.getLogger(__name__)

BAR = "{percentage:3.0f}%|{bar}| step {n_fmt}/{total_fmt}, {remaining} left{postfix}"


class Monitor(contextlib.ExitStack):
    def __init__(self, task: Task, workdir: Path, steps: range, writers: Sequence[MetricWriter]):
        super().__init__()
        first, self._writers = distributed.is_first_process(), list[MetricWriter]()
        if first:
            events = self.enter_context(contextlib.closing(TensorBoardWriter(workdir, steps.start)))
            self._writers = [events, JsonLinesWriter(workdir, steps.start), *writers]
        bar = tqdm(
            total=steps.stop, initial=steps.start, bar_format=BAR, disable=None if first else True
        )
        self._bar = self.enter_context(bar)
        self._batch_size, self._unit, self._summary = task.config.batch_size, task.unit, ""
        self.restart(steps.start, {})

    def restart(self, step: int, metrics: Mapping[str, Average]) -> None:
        """Measures from this step on, at which the epoch's running means are `metrics`."""
        self._step, self._metrics = step, metrics
        self._clock, self._waited = time.perf_counter(), 0.0

    @contextlib.contextmanager
    def waiting_for_input(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._waited += time.perf_counter() - start

    def log(self, counters: Counters) -> None:
        """Reports the steps since the last call. `counters` is on the host."""
        step, seconds = int(counters.step), time.perf_counter() - self._clock
        values = {"rate": float(counters.learning_rate)}
        for name, average in counters.metrics.items():
            before = self._metrics.get(name)
            total, count = (before.total, before.count) if before else (0, 0)
            values[name] = float((average.total - total) / (average.count - count))
        values[f"{self._unit}_per_s"] = speed = (step - self._step) * self._batch_size / seconds
        values["input_wait"] = self._waited / seconds
        self._write(step, {f"train/{name}": value for name, value in values.items()})
        self._summary = f"{speed:,.0f} {self._unit}/s, {values['input_wait']:.0%} waiting for input"
        self._bar.set_postfix_str(f"loss {values['loss']:.4f}, {self._summary}", refresh=False)
        self._bar.update(step - self._step)
        self.restart(step, counters.metrics)

    def end_epoch(self, epoch: int, loss: float, score: float | None) -> None:
        line = f"epoch {epoch}: loss {loss:.4f}"
        if score is not None:
            self._write(self._step, {"held_out/score": score})
            line += f", held-out score {score:.2f}"
        logger.info(f"{line} ({self._summary})")

    def _write(self, step: int, scalars: Mapping[str, float]) -> None:
        for writer in self._writers:
            writer.write_scalars(step, scalars)
