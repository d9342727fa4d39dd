"""The order of training examples: endless Grain datasets of row numbers, fixed by a seed."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import grain
import numpy as np
from jaxtyping import Bool, Int

from universal_vqa.errors import UserError

Indices = Int[np.ndarray, " Q"]
EASY_SHARE = 0.2


class Sampler(NamedTuple):
    rows: grain.MapDataset[int]
    epoch_size: int


def shuffled(rows: Indices, seed: int) -> Sampler:
    """Each of `rows` once in every epoch."""
    # `shuffle(seed)` would give seed 1 the orders of seed 0, an epoch earlier.
    return Sampler(grain.MapDataset.source(rows).seed(seed).shuffle().repeat(), len(rows))


def mixture(groups: Sequence[Indices], weights: Sequence[float], seed: int) -> Sampler:
    """As many examples as the groups hold together, shared out by weight or else by size."""
    if weights and (len(weights) != len(groups) or min(weights) <= 0):
        raise UserError("--config.dataset_weights needs one positive weight for each dataset.")
    if not weights or len(groups) == 1:
        return shuffled(np.concatenate(groups), seed)
    mixed = grain.MapDataset.mix([shuffled(group, seed).rows for group in groups], list(weights))
    return Sampler(mixed, sum(map(len, groups)))


def easiest(rows: Indices, difficulty: Int[np.ndarray, " Q"]) -> Indices:
    """That share of the rows, and any others that are no harder."""
    return rows[difficulty[rows] <= np.quantile(difficulty[rows], EASY_SHARE)]


def beginning_with(first: Sampler, count: int, usual: Sampler) -> Sampler:
    """The first `count` examples come from another sampler."""
    rows = usual.rows.map_with_index(lambda i, row: first.rows[i] if i < count else row)
    return usual._replace(rows=rows)


def some_of_each(groups: Int[np.ndarray, " Q"], most: int, seed: int) -> Sampler:
    """Up to `most` from each group, such as one image's questions; in the next epoch, the next."""
    rows = np.argsort(groups + np.random.default_rng(seed).random(len(groups)) / 2)
    start, end = (groups[rows].searchsorted(groups[rows], side) for side in ("left", "right"))
    (slots,) = np.nonzero(np.arange(len(rows)) - start < most)

    def row(position: int, slot: int) -> int:
        shift = position // len(slots) * most
        return rows[start[slot] + (slot - start[slot] + shift) % (end[slot] - start[slot])]

    return Sampler(shuffled(slots, seed).rows.map_with_index(row), len(slots))


def held_out(images: Sequence[str], share: float) -> Bool[np.ndarray, " I"]:
    """The images that no step takes. It follows from their names alone, whatever the seed."""
    return np.array([zlib.crc32(name.encode()) / 2**32 < share for name in images])


class StepRandom(NamedTuple):
    """One step's random numbers. They are drawn for the whole batch, of which a process keeps its
    own rows, so that they are the same on any number of processes."""

    generator: np.random.Generator
    batch_size: int
    rows: slice

    def uniform(self, *shape: int) -> np.ndarray:
        """An array of that shape for each example, from 0 to 1."""
        return self.generator.random((self.batch_size, *shape))[self.rows]

    def seeds(self) -> np.ndarray:
        return (self.uniform() * 2**32).astype(np.uint32)
