"""One optimiser step, jitted and data-parallel."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from clu import metrics
from jaxtyping import Array, Float, Int, UInt32

from universal_vqa.errors import UserError
from universal_vqa.layers.mode import Mode
from universal_vqa.layers.paths import Arrays, split
from universal_vqa.training.mesh import AXIS, DIVIDED, WHOLE, compute_type
from universal_vqa.training.optimizer import direction, learning_rate
from universal_vqa.training.task import Task
from universal_vqa.training.weights import Blueprint, Weights


class Gauges(NamedTuple):
    """What the host reads now and then. It stays on the device in between."""

    step: Int[Array, ""]  # steps taken
    first_bad_step: Int[Array, ""]  # with a loss or gradient that was not finite; 0 is none
    rate: Float[Array, ""]
    rate_scale: Float[Array, ""]  # the host's say in the schedule
    tallies: dict[str, metrics.Average]  # since the epoch began


class State(NamedTuple):
    weights: Weights
    moments: optax.OptState
    gauges: Gauges


class Feed(NamedTuple):
    seeds: UInt32[Array, " B"]  # for dropout; they belong to examples, not to devices
    batch: Any


def read_feed(task: Task, share: slice, step: int) -> Feed:
    rng = np.random.default_rng([task.config.seed, step, 1])
    seeds = rng.integers(2**32, size=task.config.batch_size, dtype=np.uint32)
    return Feed(seeds[share], task.batch(step, share))  # type: ignore[arg-type]


def empty_tallies(task: Task) -> dict[str, metrics.Average]:
    return {name: metrics.Average.empty() for name in task.metrics}


def start_state(task: Task, params: Arrays, stats: Arrays) -> State:
    optimizer = task.config.optimizer
    zero = jnp.zeros((), jnp.int32)
    gauges = Gauges(zero, zero, jnp.float32(0), jnp.float32(1), empty_tallies(task))
    weights = Weights(params, stats, params if optimizer.average_decay else {})
    return State(weights, direction(optimizer).init(params), gauges)


def compile_step(task: Task, blueprint: Blueprint) -> Callable[[State, Any, Feed], State]:
    """A function of the state, the task's constants and a feed. It consumes the state."""
    if task.config.runtime.microbatches > 1 and blueprint.has_batch_norm:
        raise UserError(
            "This model has batch norm, whose statistics need the whole batch at once. "
            "Use --config.runtime.microbatches=1, with a smaller batch if memory is short."
        )
    step = functools.partial(_step, task, blueprint)
    return jax.jit(task.mesh.map(step, WHOLE, WHOLE, DIVIDED, out=WHOLE), donate_argnums=0)


def _step(task: Task, blueprint: Blueprint, state: State, constants: Any, feed: Feed) -> State:
    config, (params, stats, averaged), gauges = task.config, state.weights, state.gauges
    gradients, sums, stats = _differentiate(task, blueprint, params, stats, constants, feed)
    gradients, sums = Mode(mesh_axis=AXIS).total((gradients, sums))

    norm = optax.tree.norm(gradients)
    if config.optimizer.clip:
        gradients = optax.tree.scale(
            jnp.minimum(config.optimizer.clip / (norm + 1e-6), 1), gradients
        )
    updates, moments = direction(config.optimizer).update(gradients, state.moments, params)
    rate = learning_rate(config, gauges.step, task.steps_per_epoch) * gauges.rate_scale
    params = optax.tree.add_scale(params, -rate, updates)

    step = gauges.step + 1
    if averaged:  # a short memory at first, so that the initial weights do not linger
        decay = jnp.minimum(config.optimizer.average_decay, step / (step + 9))
        averaged = optax.incremental_update(params, averaged, 1 - decay)  # type: ignore[assignment]
    is_first_bad = (gauges.first_bad_step == 0) & ~jnp.isfinite(sums["loss"] + norm)
    tallies = {
        name: tally.merge(metrics.Average(jnp.float32(sums[name]), jnp.int32(config.batch_size)))
        for name, tally in gauges.tallies.items()
    }
    first_bad_step = jnp.where(is_first_bad, step, gauges.first_bad_step)
    gauges = Gauges(step, first_bad_step, jnp.float32(rate), gauges.rate_scale, tallies)
    return State(Weights(params, stats, averaged), moments, gauges)


def _differentiate(
    task: Task, blueprint: Blueprint, params: Arrays, stats: Arrays, constants: Any, feed: Feed
) -> tuple[Arrays, Arrays, Arrays]:
    """This device's share of the gradient and of each metric's sum, and the new statistics."""
    runtime = task.config.runtime

    @functools.partial(jax.grad, has_aux=True)
    def gradient(params: Arrays, feed: Feed) -> Any:
        model = blueprint.build(params, stats)
        mode = Mode(True, compute_type(runtime.precision), feed.seeds, AXIS)
        sums = {k: v.sum() for k, v in task.measure(model, constants, feed.batch, mode).items()}
        return sums["loss"] / task.config.batch_size, (sums, split(model)[1])

    if runtime.microbatches == 1:
        gradients, (sums, stats) = gradient(params, feed)
        return gradients, sums, stats

    def accumulate(total: Any, piece: Feed) -> tuple[Any, None]:
        gradients, (sums, _) = gradient(params, piece)
        return optax.tree.add(total, (gradients, sums)), None

    pieces = jax.tree.map(lambda x: x.reshape(runtime.microbatches, -1, *x.shape[1:]), feed)
    zeros = (optax.tree.zeros_like(params), dict.fromkeys(task.metrics, jnp.float32(0)))
    return *jax.lax.scan(accumulate, zeros, pieces)[0], stats
