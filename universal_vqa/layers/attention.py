"""Scoring and pooling that give padding no weight."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from universal_vqa.layers.precision import upcast


def masked_softmax(
    scores: Float[Array, "..."], mask: Bool[Array, "..."], axis: int | tuple[int, ...] = -1
) -> Float[Array, "..."]:
    return jax.nn.softmax(jnp.where(mask, upcast(scores), -jnp.inf), axis)


def attend(
    scores: Float[Array, "B N 1"], values: Float[Array, "B N D"], mask: Bool[Array, "B N"]
) -> tuple[Float[Array, "B D"], Float[Array, "B N"]]:
    """The values' mean under the softmax of their scores, and that softmax."""
    weights = masked_softmax(scores[..., 0], mask)
    return (weights[..., None] * values).sum(1).astype(values.dtype), weights


def pair_scores(
    x: Float[Array, "B I D"],
    y: Float[Array, "B J D"],
    kernel: Float[Array, "D G"],
    bias: Float[Array, " G"],
) -> Float[Array, "B G I J"]:
    """A linear layer on x_i * y_j for all pairs. It scales the shorter side and builds no pair."""
    if x.shape[1] > y.shape[1]:
        return pair_scores(y, x, kernel, bias).mT
    # Stacked, not broadcast: XLA sums a broadcast's gradient slowly on a CPU.
    scaled = jnp.stack([x * column for column in kernel.T.astype(x.dtype)], 1)
    return upcast(jnp.einsum("bgid,bjd->bgij", scaled, y)) + bias[:, None, None]
