"""Optimisers and learning-rate schedules."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from universal_vqa.errors import choose

DIRECTIONS = {
    "adamax": optax.scale_by_adamax(),
    "adam": optax.scale_by_adam(),
    "sgd": optax.trace(decay=0.9),
}
# MAC halves its rate when the loss gains less than, lies below, and the rate lies above these.
PLATEAUS = ((0.015, 0.5, 2e-5), (0.008, 0.15, 1e-5), (0.003, 0.10, 5e-6))


def direction(optimizer: ConfigDict) -> optax.GradientTransformation:
    """From a clipped gradient to the step that a rate of 1 would subtract."""
    steps = [choose(DIRECTIONS, optimizer.name, "optimizer")]
    if optimizer.weight_decay:
        matrices = lambda params: jax.tree.map(lambda x: x.ndim > 1, params)  # noqa: E731
        steps.append(optax.add_decayed_weights(optimizer.weight_decay, matrices))
    return optax.chain(*steps)


def learning_rate(
    config: ConfigDict, step: Int[Array, ""], steps_per_epoch: int
) -> Float[Array, ""]:
    schedule, total = config.schedule, config.epochs * steps_per_epoch
    epoch = step // steps_per_epoch  # from zero, where the config counts from one
    first = jnp.array([*schedule.first_epochs, 1.0])
    rate = config.optimizer.rate * first[jnp.minimum(epoch, len(first) - 1)]
    if schedule.step_from:
        times = jnp.maximum((epoch + 1 - schedule.step_from) // schedule.step_every + 1, 0)
        rate *= jnp.minimum(schedule.step_factor**times, schedule.max_factor)
    if schedule.warmup:
        rate *= jnp.minimum((step + 1) / (schedule.warmup * total), 1)
    if schedule.cosine:
        rate *= optax.cosine_decay_schedule(1.0, total)(step)
    return rate


def on_plateau(previous_loss: float, loss: float, rate: float) -> bool:
    return any(
        previous_loss - loss < gain and previous_loss < level and rate > floor
        for gain, level, floor in PLATEAUS
    )
