"""Batch normalisation that ignores padding and sums its statistics over the mesh."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Shaped

from universal_vqa.layers.linear import Linear, affine
from universal_vqa.layers.mode import Mode, widen

EPSILON = 1e-5
MOMENTUM = 0.9

# How often each row counts: a region mask, or for a question the number of regions it joins.
Counts = Shaped[Array, "B ..."]


class Moments(NamedTuple):
    mean: Float[Array, " D"]
    variance: Float[Array, " D"]
    rows: Float[Array, ""]


def batch_moments(x: Float[Array, "B ... D"], counts: Counts, mode: Mode) -> Moments:
    x = widen(x).reshape(-1, x.shape[-1])
    weights = counts.astype(x.dtype).ravel()
    weighted_sum = functools.partial(jnp.matmul, weights, precision="highest")
    total, rows = mode.total((weighted_sum(x), weights.sum()))
    mean = total / rows
    # The variance is flat in the mean, which spares the backward pass a reduction.
    deviations = x - jax.lax.stop_gradient(mean)
    return Moments(mean, mode.total(weighted_sum(deviations**2)) / rows, rows)


class BatchNorm(nnx.Module):
    """As in PyTorch: a batch is divided by its biased variance, and the unbiased one is kept."""

    def __init__(self, width: int):
        self.scale = nnx.Param(jnp.ones(width, jnp.float32))
        self.shift = nnx.Param(jnp.zeros(width, jnp.float32))
        self.mean = nnx.BatchStat(jnp.zeros(width, jnp.float32))
        self.variance = nnx.BatchStat(jnp.ones(width, jnp.float32))

    def __call__(
        self, x: Float[Array, "B ... D"], counts: Counts, mode: Mode
    ) -> Float[Array, "B ... D"]:
        standard = self.standardize(x, counts, mode)
        return (standard * self.scale[...] + self.shift[...]).astype(x.dtype)

    def standardize(
        self, x: Float[Array, "B ... D"], counts: Counts, mode: Mode
    ) -> Float[Array, "B ... D"]:
        mean, inverse = self.statistics(batch_moments(x, counts, mode) if mode.training else None)
        return (x - mean) * inverse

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

    def __call__(
        self, x: Float[Array, "B ... D"], counts: Counts, mode: Mode
    ) -> Float[Array, "B ... D"]:
        before = batch_moments(x, counts, mode) if mode.training else None
        mean, inverse = self.first.statistics(before)
        gain, shift = self.first.scale[...] * inverse, self.first.shift[...]
        between = Moments(shift, gain**2 * before.variance, before.rows) if before else None
        second_mean, second_inverse = self.second.statistics(between)
        second_gain = self.second.scale[...] * second_inverse
        offset = (shift - second_mean) * second_gain + self.second.shift[...]
        return ((x - mean) * (gain * second_gain) + offset).astype(x.dtype)


class NormalizedLinear(nnx.Module):
    """Linear(BatchNorm([regions ; question])), or the same of the regions alone.

    The norms' scales and shifts are folded into the weights. The standardised regions then depend
    on no parameter, and the backward pass skips the largest of its products.
    """

    def __init__(self, inputs: Sequence[int], outputs: int, *, rngs: nnx.Rngs):
        self.norms = nnx.List(BatchNorm(width) for width in inputs)
        self.linear = Linear(inputs, outputs, rngs=rngs)

    def __call__(
        self, parts: Sequence[Float[Array, "B ... D"]], mask: Counts, mode: Mode
    ) -> Float[Array, "B N H"]:
        standard, kernels, bias = [], [], self.linear.bias[...]
        for part, norm, kernel in zip(parts, self.norms, self.linear.kernels, strict=True):
            counts = mask if part.ndim == 3 else mask.sum(1)
            standard.append(norm.standardize(part, counts, mode).astype(mode.dtype))
            kernels.append(norm.scale[...][:, None] * kernel[...])
            bias = bias + (norm.shift[...][:, None] * kernel[...]).sum(0)
        return affine(standard, kernels, bias)
