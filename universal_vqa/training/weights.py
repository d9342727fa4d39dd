"""A model in two parts: its arrays, and a blueprint to put them in."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from flax import nnx, traverse_util

from universal_vqa.layers.paths import Arrays, split


class Weights(NamedTuple):
    params: Arrays
    stats: Arrays  # what no gradient reaches, such as running statistics
    averaged: Arrays  # the moving average of `params`, or empty

    @property
    def evaluated(self) -> Arrays:
        """All the arrays of the model that is scored and used, averaged where they can be."""
        return (self.averaged or self.params) | self.stats


class Blueprint:
    """A model without its arrays."""

    def __init__(self, create: Callable[[nnx.Rngs], nnx.Module]):
        self._create = create
        abstract = nnx.eval_shape(lambda: create(nnx.Rngs(0)))
        self._graph = nnx.graphdef(abstract)
        self.params, self.stats = split(abstract)  # shapes and types
        self.has_batch_norm = bool(jax.tree.leaves(nnx.state(abstract, nnx.BatchStat)))

    def initialize(self, seed: int) -> tuple[Arrays, Arrays]:
        return split(self._create(nnx.Rngs(jax.random.key(seed))))

    def build(self, params: Arrays, stats: Arrays) -> Any:
        paths = {
            tuple(int(key) if key.isdigit() else key for key in path.split(".")): array
            for path, array in (params | stats).items()
        }
        return nnx.merge(self._graph, traverse_util.unflatten_dict(paths))

    def for_evaluation(self, weights: Weights) -> Any:
        return self.build(weights.evaluated, {})
