"""How much of the data fits in `config.minutes`. It is measured once, before the first step, so a
run still follows from its stored config alone."""

import logging
import time

import grain
import jax
import numpy as np

from universal_vqa.parallel import distributed
from universal_vqa.training.loop import Loop

logger = logging.getLogger(__name__)

TIMED_SHARE = 0.02  # of the run's time
MOST_TIMED_STEPS = 200


def affordable_share(loop: Loop) -> float:
    """The `epoch_share` at which the steps take that long."""
    config, state = loop.config, loop.fresh_state()

    def seconds_per_step(count: int) -> float:
        nonlocal state
        # From all over the run, since a curriculum begins with quick steps.
        steps = np.linspace(0, loop.total_steps, count, dtype=int).tolist()
        batches = loop.mesh.prefetch(grain.MapDataset.source(steps).map(loop.inputs.__getitem__))
        start = time.perf_counter()
        for inputs in batches:
            state = loop.step(state, loop.task.constants, inputs)
        jax.block_until_ready(state)
        microseconds = round(1e6 * (time.perf_counter() - start) / count)
        return distributed.gather(min(microseconds, 2**31 - 1)).max() / 1e6

    seconds_per_step(1)  # compiles
    budget = 60 * config.minutes
    count = np.clip(TIMED_SHARE * budget // seconds_per_step(1), 1, MOST_TIMED_STEPS)
    examples = budget / seconds_per_step(int(count)) * config.batch_size
    logger.info(f"{config.minutes:g} minutes are enough for {examples:,.0f} {loop.task.unit}.")
    return float(f"{examples / config.epochs / loop.task.sampler.epoch_size:.3g}")
