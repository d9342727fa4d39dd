"""One optimiser step, jitted and data-parallel."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from clu.metrics import Average
from jaxtyping import Array, Float, Int, UInt32

from universal_vqa.errors import UserError
from universal_vqa.layers.precision import products_in
from universal_vqa.layers.state import Arrays, Weights, split
from universal_vqa.tasks.task import Task
from universal_vqa.training.optimizer import create_optimizer, global_norm, learning_rate


class Counters(NamedTuple):
    """What the host reads now and then. It stays on the device in between."""

    step: Int[Array, ""]  # steps taken
    first_bad_step: Int[Array, ""]  # with a loss or gradient that was not finite; 0 is none
    learning_rate: Float[Array, ""]
    rate_scale: Float[Array, ""]  # which the host halves on a plateau
    metrics: dict[str, Average]  # since the epoch began


class TrainState(NamedTuple):
    weights: Weights
    opt_state: optax.OptState
    counters: Counters

    @property
    def optimizer(self) -> dict[str, Any]:
        """All but the weights, as a checkpoint holds it."""
        return {"opt_state": self.opt_state, "counters": self.counters}


class StepInputs(NamedTuple):
    seeds: UInt32[Array | np.ndarray, " B"]  # for dropout; they belong to examples, not to devices
    batch: Any


def empty_metrics(task: Task) -> dict[str, Average]:
    return {name: Average.empty() for name in task.metrics}


def initial_state(task: Task, params: Arrays, stats: Arrays) -> TrainState:
    zero = jnp.zeros((), jnp.int32)
    counters = Counters(zero, zero, jnp.float32(0), jnp.float32(1), empty_metrics(task))
    weights = Weights(params, stats, params if task.config.optimizer.average_decay else {})
    return TrainState(weights, _optimizer(task, counters).init(params), counters)


def count_microbatches(task: Task) -> int:
    size, runtime = task.config.batch_size, task.config.runtime
    piece = runtime.get("cpu_microbatch", 0) * task.mesh.size
    suits_cpu = task.mesh.platform == "cpu" and piece and size % piece == 0
    return size // piece if suits_cpu else runtime.microbatches


def compile_step(task: Task) -> Any:
    """A function of the state, the task's constants and a step's inputs. It consumes the state."""
    if count_microbatches(task) > 1 and task.model_def.has_batch_norm:
        raise UserError(
            "This model has batch norm, whose statistics need the whole batch at once. "
            "Use --config.runtime.microbatches=1, with a smaller batch if memory is short."
        )
    return task.mesh.jit(functools.partial(train_step, task), donate_argnums=0)


def train_step(task: Task, state: TrainState, constants: Any, inputs: StepInputs) -> TrainState:
    config, (params, stats, averaged), counters = task.config, state.weights, state.counters
    gradients, sums, stats = _differentiate(task, params, stats, constants, inputs)
    updates, opt_state = _optimizer(task, counters).update(gradients, state.opt_state, params)
    params = optax.apply_updates(params, updates)  # type: ignore[assignment]

    step = counters.step + 1
    if averaged:  # a short memory at first, so that the initial weights do not linger
        decay = jnp.minimum(config.optimizer.average_decay, step / (step + 9))
        averaged = optax.incremental_update(params, averaged, 1 - decay)  # type: ignore[assignment]
    is_bad = ~jnp.isfinite(sums["loss"] + global_norm(gradients))
    counters = counters._replace(
        step=step,
        first_bad_step=jnp.where(
            is_bad & (counters.first_bad_step == 0), step, counters.first_bad_step
        ),
        learning_rate=_schedule(task, counters, counters.step),
        metrics={
            name: average.merge(Average(jnp.float32(sums[name]), jnp.int32(config.batch_size)))
            for name, average in counters.metrics.items()
        },
    )
    return TrainState(Weights(params, stats, averaged), opt_state, counters)


def _schedule(task: Task, counters: Counters, step: Int[Array, ""]) -> Float[Array, ""]:
    return jnp.float32(learning_rate(task.config, step, task.steps_per_epoch) * counters.rate_scale)


def _optimizer(task: Task, counters: Counters) -> optax.GradientTransformation:
    return create_optimizer(task.config.optimizer, functools.partial(_schedule, task, counters))


def _differentiate(
    task: Task, params: Arrays, stats: Arrays, constants: Any, inputs: StepInputs
) -> tuple[Arrays, Arrays, Arrays]:
    """The gradient, each metric's sum over the batch, and the new statistics."""
    size, microbatches = task.config.batch_size, count_microbatches(task)

    @functools.partial(jax.grad, has_aux=True)
    def gradient(params: Arrays, inputs: StepInputs) -> Any:
        model = task.model_def.build(params | stats, inputs.seeds)
        with products_in(task.config.runtime.precision):
            metrics = task.loss_and_metrics(model, constants, inputs.batch)
        sums = {name: values.sum() for name, values in metrics.items()}
        return sums["loss"] / size, (sums, split(model)[1])

    if microbatches == 1:
        gradients, (sums, stats) = gradient(params, inputs)
        return gradients, sums, stats

    def of_microbatch(inputs: StepInputs) -> tuple[Arrays, Arrays]:
        gradients, (sums, _) = gradient(params, inputs)
        return gradients, sums

    # `optax.MultiSteps` would run the optimiser for every microbatch, and put a copy of the
    # gradient in every checkpoint.
    gradients, sums = optax.microbatch(of_microbatch, 0, size // microbatches)(inputs)
    return gradients, sums, stats
