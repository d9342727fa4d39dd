"""Timing a model inside the process that runs it."""

import contextlib
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np

import universal_vqa
from benchmarks.command import peak_mb
from benchmarks.floor import floor_ms
from universal_vqa import cli
from universal_vqa.checkpoints.manager import Checkpoints
from universal_vqa.checkpoints.metadata import Progress
from universal_vqa.config import load_config
from universal_vqa.evaluation.prediction import BatchPredictor
from universal_vqa.training.loop import Loop
from universal_vqa.training.monitor import Monitor
from universal_vqa.training.train import create_task

# After one to warm up, at least three timings, and more while they are cheap.
FEWEST, MOST, ENOUGH_SECONDS = 3, 9, 15
Figures = dict[str, Any]


class Experiment(NamedTuple):
    config: str
    overrides: list[str]
    root: str

    def loop(self) -> Loop:
        return Loop(create_task(load_config(self.config, self.overrides), Path(self.root)))

    def train(self, until: Callable[[], bool]) -> None:
        """Runs `uvqa train`, and asks whether to end it each time that it logs."""
        log = Monitor.log

        def log_and_ask(*arguments: Any) -> None:
            log(*arguments)
            if until():
                raise StopIteration

        with (
            tempfile.TemporaryDirectory() as workdir,
            mock.patch.object(Monitor, "log", log_and_ask),
            contextlib.suppress(StopIteration),
        ):
            flags = [f"--config={self.config}", f"--workdir={workdir}", f"--data_dir={self.root}"]
            cli.main(["train", *flags, *self.overrides])


class Laps:
    def __init__(self) -> None:
        self._ends: list[float] = []

    def are_enough(self) -> bool:
        """Ends a lap. The first is not counted."""
        self._ends.append(time.perf_counter())
        count, seconds = len(self._ends) - 1, self._ends[-1] - self._ends[0]
        return count == MOST or (count >= FEWEST and seconds >= ENOUGH_SECONDS)

    def median_ms(self) -> float:
        return 1000 * statistics.median(np.diff(self._ends).tolist())


def median_ms(call: Callable[[], Any]) -> float:
    laps = Laps()
    call()
    while not laps.are_enough():
        call()
    return laps.median_ms()


def time_step(experiment: Experiment, steps: int) -> Figures:
    loop = experiment.loop()
    state, constants = loop.fresh_state(), loop.task.constants
    feed = next(loop.mesh.prefetch(loop.inputs[:1]))

    def take_steps() -> None:
        nonlocal state
        for _ in range(steps):
            state = loop.step(state, constants, feed)
        jax.block_until_ready(state)

    figures = {"ms": median_ms(take_steps) / steps, "parameters": loop.parameters} | _peaks()
    step = loop.step.trace(state, constants, feed).jaxpr.jaxpr
    return figures | {"floor_share": round(floor_ms(step, state) / figures["ms"], 3)}


def time_command(experiment: Experiment, steps: int) -> Figures:
    laps = Laps()
    experiment.train(until=laps.are_enough)
    return {"ms": laps.median_ms() / steps} | _peaks()


def time_inference(experiment: Experiment, steps: int) -> Figures:
    """A batch of the pass that `uvqa eval` makes, and `answer` for one question about stored
    features. The weights are untrained."""
    loop = experiment.loop()
    task: Any = loop.task
    weights, examples = loop.fresh_state().weights, task.examples
    examples.rows = examples.rows.take(np.arange(steps * task.config.batch_size))
    predict = BatchPredictor(task.spec, task.model_def, examples, task.mesh, task.config.runtime)
    figures = {"ms": median_ms(lambda: predict(weights)) / steps} | _peaks()

    with tempfile.TemporaryDirectory() as workdir:
        with Checkpoints(Path(workdir), task.metadata) as checkpoints:
            checkpoints.save_best(weights, Progress())
        model = universal_vqa.load(workdir)
    regions, longest = model.stored_regions("0"), model.spec.vocabulary.max_tokens
    for name, words in {"answer_ms": 10, "longest_answer_ms": longest}.items():
        figures[name] = round(median_ms(lambda n=words: model.answer(regions, "w1 " * n)), 2)  # type: ignore[misc]
    return figures


def _peaks() -> Figures:
    host, device = resource.getrusage(resource.RUSAGE_SELF), jax.local_devices()[0].memory_stats()
    on_device = round(device["peak_bytes_in_use"] / 1e6) if device else None
    return {"peak_mb": peak_mb(host), "device_peak_mb": on_device}


MODES = {
    "step": time_step,
    "resident": time_command,
    "streaming": time_command,
    "inference": time_inference,
}
