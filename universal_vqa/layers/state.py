"""A model in two parts: plain dictionaries of arrays, which `jax.jit` passes cheaply and Orbax
stores, and a definition to put them in."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, UInt32

from universal_vqa.layers.dropout import Dropout

Arrays = dict[str, Any]  # by path, such as "classifier.bias"
Seeds = UInt32[Array | np.ndarray, " B"]
ModelFactory = Callable[[nnx.Rngs], Any]


class Weights(NamedTuple):
    params: Arrays
    stats: Arrays  # what no gradient reaches, such as running statistics
    averaged: Arrays  # the moving average of `params`, or empty

    @property
    def evaluated(self) -> Arrays:
        """All the arrays of the model that is scored and used, averaged where they can be."""
        return (self.averaged or self.params) | self.stats


def path_name(path: tuple) -> str:
    return ".".join(map(str, path))


def split(model: nnx.Module) -> tuple[Arrays, Arrays]:
    """Its parameters, and its other arrays. Random keys are in neither: they follow the step."""
    params, _, stats = (
        {path_name(path): _value(leaf) for path, leaf in nnx.to_flat_state(state)}
        for state in nnx.state(model, nnx.Param, (nnx.RngState, nnx.Intermediate), ...)
    )
    return params, stats


class ModelDef:
    """A model without its arrays."""

    def __init__(self, create: ModelFactory):
        self._create = create
        self.abstract = nnx.eval_shape(lambda: create(nnx.Rngs(0)))
        self._graph, state = nnx.split(self.abstract)
        self._leaves = dict(nnx.to_flat_state(state))
        self.params, self.stats = split(self.abstract)  # shapes and types
        self.has_batch_norm = bool(jax.tree.leaves(nnx.state(self.abstract, nnx.BatchStat)))
        modules = nnx.iter_modules(self.abstract)
        self._per_example = {path for path, module in modules if isinstance(module, Dropout)}

    def initialize(self, seed: int) -> tuple[Arrays, Arrays]:
        return split(self._create(nnx.Rngs(jax.random.key(seed))))

    def build(self, arrays: Mapping[str, Any], seeds: Seeds | None = None) -> Any:
        """The model for evaluation or, given a seed for each example, for training."""
        values = {}
        for number, (path, leaf) in enumerate(self._leaves.items()):
            if isinstance(leaf, nnx.RngCount):
                values[path] = jnp.zeros(leaf.shape, leaf.dtype)
            elif isinstance(leaf, nnx.RngKey):
                values[path] = self._key(path, number, seeds)
            else:
                values[path] = arrays[path_name(path)]
        model = nnx.merge(self._graph, nnx.from_flat_state(values), copy=True)
        if seeds is None:
            model.eval()
        else:
            model.train()
        return model

    def _key(self, path: tuple, stream: int, seeds: Seeds | None) -> Array:
        if seeds is None:
            seeds = jnp.zeros((), jnp.uint32)
        elif path[:-2] not in self._per_example:
            seeds = seeds[0]
        words = jnp.stack([seeds, jnp.full_like(seeds, stream)], -1)
        key, shape = jax.random.wrap_key_data(words, impl="threefry2x32"), self._leaves[path].shape
        return jax.random.split(key, shape) if shape else key


def _value(leaf: Any) -> Any:
    return leaf.get_value() if isinstance(leaf, nnx.Variable) else leaf
