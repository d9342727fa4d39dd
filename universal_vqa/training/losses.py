"""Losses on sparse targets: K answers for each question, each with a score."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Logits = Float[Array, "B A"]
Answers = Int[Array, "B K"]
Scores = Float[Array, "B K"]
Losses = Float[Array, " B"]


def bce(logits: Logits, answers: Answers, scores: Scores) -> Losses:
    """Sigmoid cross-entropy, summed over the answers."""
    return jax.nn.softplus(logits).sum(1) - _weighted(logits, answers, scores)


def bce_mean(logits: Logits, answers: Answers, scores: Scores) -> Losses:
    return bce(logits, answers, scores) / logits.shape[1]


def softmax(logits: Logits, answers: Answers, scores: Scores) -> Losses:
    return -_weighted(jax.nn.log_softmax(logits), answers, scores)


def _weighted(values: Logits, answers: Answers, scores: Scores) -> Losses:
    return (jnp.take_along_axis(values, answers, 1) * scores).sum(1)


LOSSES = {"bce": bce, "bce_mean": bce_mean, "softmax": softmax}
