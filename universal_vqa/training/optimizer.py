"""The optax chain that turns a gradient into an update, and its schedule."""

import collections
import functools
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from universal_vqa import plugins
from universal_vqa.errors import UserError
from universal_vqa.layers.state import Arrays
from universal_vqa.training.soap import soap

Schedule = Callable[[Int[Array, ""]], Float[Array, ""]]


def muon(
    learning_rate: Schedule, adam_for: str = "vectors$|^classifier", **options: Any
) -> optax.GradientTransformation:
    """Optax's, with updates of Adam's size, so that the two can share a rate. Adam also takes the
    matrices whose names match `adam_for`."""

    def matrices(params: Arrays) -> dict[str, Any]:
        return {
            name: optax.contrib.MuonDimensionNumbers()
            if getattr(x, "ndim", 0) == 2 and not (adam_for and re.search(adam_for, name))
            else None
            for name, x in params.items()
        }

    options.setdefault("consistent_rms", 0.2)
    return optax.contrib.muon(learning_rate, muon_weight_dimension_numbers=matrices, **options)


# Those of optax's functions that make a whole optimiser. It keeps them in one module.
OPTIMIZERS = {
    name: function
    for name, function in vars(optax).items()
    if getattr(function, "__module__", "") == optax.adam.__module__ and not name.startswith("scale")
} | {"sgd": functools.partial(optax.sgd, momentum=0.9), "muon": muon, "soap": soap}
SMALL_ARRAY = 1 << 16
# MAC halves its rate when the loss gains less than, lies below, and the rate lies above these.
PLATEAUS = ((0.015, 0.5, 2e-5), (0.008, 0.15, 1e-5), (0.003, 0.10, 5e-6))


def create_optimizer(optimizer: ConfigDict, schedule: Schedule) -> optax.GradientTransformation:
    create = plugins.find(OPTIMIZERS, optimizer.name, "optimizer")
    try:
        chain = [("update", create(learning_rate=schedule, **optimizer.options))]
    except TypeError as error:
        raise UserError(f"Could not make the optimizer {optimizer.name}: {error}.") from error
    if optimizer.clip:
        chain.insert(0, ("clip", clip_by_global_norm(optimizer.clip)))
    if optimizer.weight_decay:
        decay = optax.add_decayed_weights(
            lambda step: -optimizer.weight_decay * schedule(step),  # type: ignore[arg-type]
            mask=lambda params: jax.tree.map(lambda x: x.ndim > 1, params),
        )
        chain.append(("decay", decay))
    return optax.named_chain(*chain)


def global_norm(tree: optax.Updates) -> Float[Array, ""]:
    """Arrays of one shape are summed together, and so are all the small ones. Optax would launch
    kernels for each."""
    arrays, by_shape = jax.tree.leaves(tree), collections.defaultdict(list)
    small = [x.ravel() for x in arrays if x.size < SMALL_ARRAY]
    for x in [jnp.hstack([0.0, *small]), *(x for x in arrays if x.size >= SMALL_ARRAY)]:
        by_shape[x.shape].append(x * x)
    return jnp.sqrt(sum(jnp.sum(sum(squares)) for squares in by_shape.values()))


def clip_by_global_norm(limit: float) -> optax.GradientTransformation:
    return optax.stateless(
        lambda g, _: optax.tree.scale(limit / jnp.maximum(global_norm(g), limit), g)
    )


def learning_rate(
    config: ConfigDict, step: Int[Array, ""], steps_per_epoch: int
) -> Float[Array, ""]:
    schedule = config.schedule
    total = (schedule.epochs or config.epochs) * steps_per_epoch
    epoch = step // steps_per_epoch  # from zero, where the config counts from one
    first = jnp.array([*schedule.first_epochs, 1.0])
    rate = config.optimizer.rate * first[jnp.minimum(epoch, len(first) - 1)]
    if schedule.step_from:
        times = jnp.maximum((epoch + 1 - schedule.step_from) // schedule.step_every + 1, 0)
        rate *= jnp.minimum(schedule.step_factor**times, schedule.max_factor)
    if schedule.warmup:
        rate *= jnp.minimum((step + 1) / (schedule.warmup * total), 1)
    if schedule.cosine:
        held = int(schedule.hold * total)
        rate *= optax.cosine_decay_schedule(1.0, total - held)(jnp.maximum(step - held, 0))
    return rate


def on_plateau(previous_loss: float, loss: float, rate: float) -> bool:
    return any(
        previous_loss - loss < gain and previous_loss < level and rate > floor
        for gain, level, floor in PLATEAUS
    )
