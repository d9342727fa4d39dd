"""The training loop: restore or start, then step, validate and save until done."""

import functools
from pathlib import Path

import jax
import numpy as np
from clu import parameter_overview

from universal_vqa.errors import UserError
from universal_vqa.training.checkpoints import Card, Checkpoints, Progress
from universal_vqa.training.interruption import Interruptions
from universal_vqa.training.monitor import Monitor
from universal_vqa.training.optimizer import on_plateau
from universal_vqa.training.step import (
    Gauges,
    State,
    compile_step,
    empty_tallies,
    read_feed,
    start_state,
)
from universal_vqa.training.task import Task
from universal_vqa.training.weights import Blueprint


class Loop:
    def __init__(self, task: Task):
        self.task, self.config, self.mesh = task, task.config, task.mesh
        self.blueprint = Blueprint(task.create_model)
        self.step = compile_step(task, self.blueprint)
        share = self.mesh.share(self.config.batch_size, self.config.runtime.microbatches)
        self.read = functools.partial(read_feed, task, share)
        self.total_steps = self.config.epochs * task.steps_per_epoch
        self.parameters = int(parameter_overview.count_parameters(self.blueprint.params))

    def fresh_state(self) -> State:
        params, stats = jax.jit(self.blueprint.initialize)(self.config.seed)
        for name, array in self.task.pretrained(params, stats).items():
            (params if name in params else stats)[name] = array
        start = jax.jit(functools.partial(start_state, self.task))
        return self.mesh.replicate(start(params, stats))

    def shapes(self) -> State:
        start = functools.partial(start_state, self.task)
        return self.mesh.shapes(jax.eval_shape(start, self.blueprint.params, self.blueprint.stats))

    def run(self, workdir: Path, card: Card) -> None:
        with Checkpoints(workdir, card) as checkpoints:
            state, progress = checkpoints.resume(self.shapes()) or (self.fresh_state(), Progress())
            if self._is_finished(progress):
                print(f"{workdir} finished at step {progress.step:,}; there is nothing to train.")
                return
            print(
                f"{'Resuming' if progress.step else 'Training'} in {workdir}: "
                f"{self.parameters:,} parameters, step {progress.step:,} of {self.total_steps:,}, "
                f"{self.mesh.size} x {jax.devices()[0].device_kind}",
                flush=True,
            )
            size = self.config.batch_size
            with (
                Monitor(workdir, progress.step, self.total_steps, size, self.task.unit) as monitor,
                Interruptions(self.config.runtime.save_minutes) as interruptions,
            ):
                self._train(state, progress, checkpoints, monitor, interruptions)

    def _train(
        self,
        state: State,
        progress: Progress,
        checkpoints: Checkpoints,
        monitor: Monitor,
        interruptions: Interruptions,
    ) -> None:
        feeds = self.mesh.feed(self.read, range(progress.step, self.total_steps))
        monitor.begin_epoch(progress.step, jax.device_get(state.gauges.tallies))
        while not self._is_finished(progress):
            with monitor.waiting_for_input():
                feed = next(feeds)
            state = self.step(state, self.task.constants, feed)
            progress.step += 1

            ends_epoch = progress.step % self.task.steps_per_epoch == 0
            logs = ends_epoch or progress.step % self.config.runtime.log_every == 0
            request = interruptions.poll(in_step=logs)
            saves = ends_epoch or any(request)
            if logs or saves:  # the only times that the host waits for the device
                gauges = _checked(jax.device_get(state.gauges))
                monitor.log(gauges)
            if ends_epoch:
                state = self._end_epoch(state, gauges, progress, checkpoints, monitor)
                request = interruptions.poll(in_step=True)  # validating takes a while
            if saves:
                checkpoints.save_last(state, progress)
                interruptions.saved()
            if ends_epoch:
                monitor.begin_epoch(progress.step, {})
            if request.stop:
                print(f"\nStopping at step {progress.step:,}. The same command resumes the run.")
                raise SystemExit(128 + request.stop)

    def _end_epoch(
        self,
        state: State,
        gauges: Gauges,
        progress: Progress,
        checkpoints: Checkpoints,
        monitor: Monitor,
    ) -> State:
        loss = float(gauges.tallies["loss"].compute())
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
        if halves and on_plateau(previous or 0, loss, float(gauges.rate)):
            gauges = gauges._replace(rate_scale=gauges.rate_scale * np.float32(0.5))
        gauges = gauges._replace(tallies=empty_tallies(self.task))
        return state._replace(gauges=self.mesh.replicate(gauges))

    def _is_finished(self, progress: Progress) -> bool:
        out_of_patience = 0 < self.config.patience <= progress.epochs_since_best
        return out_of_patience or progress.step >= self.total_steps


def _checked(gauges: Gauges) -> Gauges:
    if gauges.first_bad_step:
        raise UserError(
            f"The loss or its gradient stopped being finite at step {gauges.first_bad_step}. "
            "Earlier checkpoints are intact. Try a lower --config.optimizer.rate, in another "
            "--workdir."
        )
    return gauges
