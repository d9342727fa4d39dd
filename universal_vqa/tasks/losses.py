"""Losses: from a model's output and sparse targets, one value for each question."""

from collections.abc import Callable

import jax
from jaxtyping import Array, Float

from universal_vqa.models.interface import Output, Targets

Losses = Float[Array, " B"]
Loss = Callable[[Output, Targets], Losses]


def bce(output: Output, targets: Targets) -> Losses:
    """Sigmoid cross-entropy, summed over the answers."""
    return jax.nn.softplus(output.logits).sum(1) - targets.weigh(output.logits)


def bce_mean(output: Output, targets: Targets) -> Losses:
    """Sigmoid cross-entropy, averaged over the answers."""
    return bce(output, targets) / output.logits.shape[1]


def softmax(output: Output, targets: Targets) -> Losses:
    """Softmax cross-entropy."""
    return -targets.weigh(jax.nn.log_softmax(output.logits))


LOSSES: dict[str, Loss] = {"bce": bce, "bce_mean": bce_mean, "softmax": softmax}
