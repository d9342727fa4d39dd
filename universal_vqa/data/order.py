"""Which examples each training step takes: a function of the seed and the step alone."""

import functools
import zlib
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Int

from universal_vqa.errors import UserError

Indices = Int[np.ndarray, " Q"]
# Picks one epoch's examples, equally many each time and in any order.
Draw = Callable[[np.random.Generator], Indices]


class Order:
    def __init__(self, draw: Draw, batch_size: int, seed: int):
        self._draw, self._batch_size, self._seed = draw, batch_size, seed
        self._epoch = functools.lru_cache(maxsize=2)(self._shuffled)  # readers run ahead
        self.steps_per_epoch = -(-len(self._epoch(0)) // batch_size)

    def __call__(self, step: int) -> Int[np.ndarray, " B"]:
        """An epoch's last batch is filled from its first examples."""
        epoch, batch = divmod(step, self.steps_per_epoch)
        places = batch * self._batch_size + np.arange(self._batch_size)
        return self._epoch(epoch).take(places, mode="wrap")

    def _shuffled(self, epoch: int) -> Indices:
        rng = np.random.default_rng([self._seed, epoch])
        return rng.permutation(self._draw(rng))


def held_out(images: Sequence[str], share: float) -> Bool[np.ndarray, " I"]:
    """The images that no step takes. It follows from their names alone, whatever the seed."""
    return np.array([zlib.crc32(name.encode()) / 2**32 < share for name in images])


def check_weights(weights: Sequence[float], datasets: int) -> None:
    if weights and (len(weights) != datasets or min(weights) <= 0):
        raise UserError("--config.dataset_weights needs one positive weight for each dataset.")


def each_once(count: int) -> Draw:
    return lambda _: np.arange(count)


def some_of_each(groups: Int[np.ndarray, " Q"], most: int) -> Draw:
    """Up to `most` examples from each group, such as the questions about one image."""
    ordered = np.sort(groups)
    is_early = np.arange(len(groups)) - ordered.searchsorted(ordered) < most
    return lambda rng: np.argsort(groups + rng.random(len(groups)) / 2)[is_early]


def mixture(groups: Sequence[Indices], weights: Sequence[float]) -> Draw:
    """As many examples as the groups hold together, shared out by weight."""
    shares = np.array(weights) / sum(weights) * sum(map(len, groups))
    return lambda rng: np.concatenate(
        [
            np.resize(rng.permutation(group), round(share))
            for group, share in zip(groups, shares, strict=True)
        ]
    )
