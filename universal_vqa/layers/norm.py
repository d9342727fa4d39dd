"""Batch normalisation that ignores padding."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Shaped

from universal_vqa.layers.precision import upcast

EPSILON = 1e-5
MOMENTUM = 0.9

# How often each row counts: a region mask, or for a question the number of regions it joins.
Counts = Shaped[Array, "B ..."]


class Moments(NamedTuple):
    mean: Float[Array, " D"]
    variance: Float[Array, " D"]
    rows: Float[Array, ""]


class BatchNorm(nnx.Module):
    """As in PyTorch: a batch is divided by its biased variance, and the unbiased one is kept."""

    def __init__(self, width: int):
        self.use_running_average = False
        self.scale = nnx.Param(jnp.ones(width, jnp.float32))
        self.shift = nnx.Param(jnp.zeros(width, jnp.float32))
        self.mean = nnx.BatchStat(jnp.zeros(width, jnp.float32))
        self.variance = nnx.BatchStat(jnp.ones(width, jnp.float32))

    def __call__(self, x: Float[Array, "B ... D"], counts: Counts) -> Float[Array, "B ... D"]:
        return (self.standardize(x, counts) * self.scale[...] + self.shift[...]).astype(x.dtype)

    def standardize(self, x: Float[Array, "B ... D"], counts: Counts) -> Float[Array, "B ... D"]:
        mean, inverse = self.statistics(self.moments(x, counts))
        return (x - mean) * inverse

    def moments(self, x: Float[Array, "B ... D"], counts: Counts) -> Moments | None:
        """The batch's, or none when the running ones are used."""
        if self.use_running_average:
            return None
        x = upcast(x).reshape(-1, x.shape[-1])
        weights = counts.astype(x.dtype).ravel()
        weighted_sum, rows = (
            functools.partial(jnp.matmul, weights, precision="highest"),
            weights.sum(),
        )
        mean = weighted_sum(x) / rows
        # The variance is flat in the mean, which spares the backward pass a reduction.
        return Moments(mean, weighted_sum((x - jax.lax.stop_gradient(mean)) ** 2) / rows, rows)

    def statistics(self, batch: Moments | None) -> tuple[Float[Array, " D"], Float[Array, " D"]]:
        """Mean and 1 / deviation: the batch's, which are recorded, or else the running ones."""
        if batch is None:
            return self.mean[...], jax.lax.rsqrt(self.variance[...] + EPSILON)
        unbiased = batch.variance * batch.rows / jnp.maximum(batch.rows - 1, 1)
        self.mean[...] = MOMENTUM * self.mean[...] + (1 - MOMENTUM) * batch.mean
        self.variance[...] = MOMENTUM * self.variance[...] + (1 - MOMENTUM) * unbiased
        return batch.mean, jax.lax.rsqrt(batch.variance + EPSILON)


class DoubleBatchNorm(nnx.Module):
    """Two batch norms in a row, in one pass: the second's statistics follow from the first's."""

    def __init__(self, width: int):
        self.first, self.second = BatchNorm(width), BatchNorm(width)

    def __call__(self, x: Float[Array, "B ... D"], counts: Counts) -> Float[Array, "B ... D"]:
        before = self.first.moments(x, counts)
        mean, inverse = self.first.statistics(before)
        gain, shift = self.first.scale[...] * inverse, self.first.shift[...]
        between = Moments(shift, gain**2 * before.variance, before.rows) if before else None
        second_mean, second_inverse = self.second.statistics(between)
        second_gain = self.second.scale[...] * second_inverse
        offset = (shift - second_mean) * second_gain + self.second.shift[...]
        return ((x - mean) * (gain * second_gain) + offset).astype(x.dtype)
