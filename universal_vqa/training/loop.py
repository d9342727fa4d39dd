"""The training loop: restore or start, then step, validate and save until done."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path

import grain
import jax
import numpy as np
from clu import parameter_overview

from universal_vqa.checkpoints.manager import Checkpoints
from universal_vqa.checkpoints.metadata import Progress
from universal_vqa.data.sampler import Indices, StepRandom
from universal_vqa.errors import UserError
from universal_vqa.tasks.task import Task
from universal_vqa.training.monitor import Monitor
from universal_vqa.training.optimizer import on_plateau
from universal_vqa.training.preemption import Preemption
from universal_vqa.training.step import (
    Counters,
    StepInputs,
    TrainState,
    compile_step,
    empty_metrics,
    initial_state,
)
from universal_vqa.training.writers import MetricWriter

logger = logging.getLogger(__name__)


def input_pipeline(task: Task) -> grain.MapDataset[StepInputs]:
    """This process's shard of each step's batch. It follows from the seed and the step alone."""
    config = task.config
    rows = task.mesh.local_rows(config.batch_size, config.runtime.microbatches)

    def collate(step: int, examples: Indices) -> StepInputs:
        rng = StepRandom(np.random.default_rng([config.seed, step]), config.batch_size, rows)
        return StepInputs(rng.seeds(), task.collate(examples, rng))

    shards = task.sampler.rows.batch(rows.stop - rows.start, batch_fn=np.array)
    return shards[jax.process_index() :: jax.process_count()].map_with_index(collate)


class Loop:
    def __init__(self, task: Task):
        self.task, self.config, self.mesh = task, task.config, task.mesh
        self.step, self.inputs = compile_step(task), input_pipeline(task)
        self.total_steps = self.config.epochs * task.steps_per_epoch
        self.parameters = int(parameter_overview.count_parameters(task.model_def.params))

    def fresh_state(self) -> TrainState:
        params, stats = jax.jit(self.task.model_def.initialize)(self.config.seed)
        for name, array in self.task.pretrained(params | stats).items():
            (params if name in params else stats)[name] = array
        start = self.mesh.jit(functools.partial(initial_state, self.task), donate_argnums=(0, 1))
        return start(*self.mesh.replicate((params, stats)))

    def shapes(self) -> TrainState:
        start, model_def = functools.partial(initial_state, self.task), self.task.model_def
        return self.mesh.shapes(jax.eval_shape(start, model_def.params, model_def.stats))

    def run(self, workdir: Path, writers: Sequence[MetricWriter] = ()) -> None:
        like = self.shapes()
        with Checkpoints(workdir, self.task.metadata) as checkpoints:
            if saved := checkpoints.resume(like.weights, like.optimizer):
                weights, optimizer, progress = saved
                state = TrainState(weights, **optimizer)
            else:
                state, progress = self.fresh_state(), Progress()
            if self._is_finished(progress):
                logger.info(
                    f"{workdir} finished at step {progress.step:,}; there is nothing to train."
                )
                return
            logger.info(
                f"{'Resuming' if progress.step else 'Training'} in {workdir}: "
                f"{self.parameters:,} parameters, step {progress.step:,} of {self.total_steps:,}, "
                f"{self.mesh.size} x {jax.devices()[0].device_kind}"
            )
            monitor = Monitor(self.task, workdir, range(progress.step, self.total_steps), writers)
            with monitor, Preemption(self.config.runtime.save_minutes) as preemption:
                self._train(state, progress, checkpoints, monitor, preemption)

    def _train(
        self,
        state: TrainState,
        progress: Progress,
        checkpoints: Checkpoints,
        monitor: Monitor,
        preemption: Preemption,
    ) -> None:
        batches = self.mesh.prefetch(self.inputs[progress.step : self.total_steps])
        monitor.restart(progress.step, jax.device_get(state.counters.metrics))
        while not self._is_finished(progress):
            with monitor.waiting_for_input():
                inputs = next(batches)
            state = self.step(state, self.task.constants, inputs)
            progress.step += 1

            ends_epoch = progress.step % self.task.steps_per_epoch == 0
            logs = ends_epoch or progress.step % self.config.runtime.log_every == 0
            request = preemption.poll()
            saves = ends_epoch or any(request)
            if logs or saves:  # the only times that the host waits for the device
                counters = _checked(jax.device_get(state.counters))
                monitor.log(counters)
            if ends_epoch:
                state = self._end_epoch(state, counters, progress, checkpoints, monitor)
                request = preemption.poll(now=True)  # validating takes a while
            if saves:
                checkpoints.save_last(state.weights, state.optimizer, progress)
                preemption.saved()
            if ends_epoch:
                monitor.restart(progress.step, {})
            if request.stop:
                logger.info(
                    f"Stopping at step {progress.step:,}. The same command resumes the run."
                )
                raise SystemExit(128 + request.stop)

    def _end_epoch(
        self,
        state: TrainState,
        counters: Counters,
        progress: Progress,
        checkpoints: Checkpoints,
        monitor: Monitor,
    ) -> TrainState:
        loss = float(counters.metrics["loss"].compute())
        score = self.task.validate(state.weights)
        monitor.end_epoch(progress.step // self.task.steps_per_epoch, loss, score)
        progress.epochs_since_best += 1
        if score is None or progress.best_score is None or score >= progress.best_score:
            if score is None or score != progress.best_score:
                progress.epochs_since_best = 0
            progress.best_score = score
            checkpoints.save_best(state.weights, progress)

        previous, progress.epoch_loss = progress.epoch_loss, loss
        halves = self.config.schedule.halve_on_plateau and previous is not None
        if halves and on_plateau(previous or 0, loss, float(counters.learning_rate)):
            counters = counters._replace(rate_scale=counters.rate_scale * np.float32(0.5))
        counters = counters._replace(metrics=empty_metrics(self.task))
        return state._replace(counters=self.mesh.replicate(counters))

    def _is_finished(self, progress: Progress) -> bool:
        out_of_patience = 0 < self.config.patience <= progress.epochs_since_best
        return out_of_patience or progress.step >= self.total_steps


def _checked(counters: Counters) -> Counters:
    if counters.first_bad_step:
        raise UserError(
            f"The loss or its gradient stopped being finite at step {counters.first_bad_step}. "
            "Earlier checkpoints are intact. Try a lower --config.optimizer.rate, in another "
            "--workdir."
        )
    return counters
