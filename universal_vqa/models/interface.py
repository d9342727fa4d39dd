"""What every answering model takes and returns.

A model is any `nnx.Module` that is made as `Model(sizes, rngs=rngs, **settings)` and called on a
`Batch`. `model.train()` and `model.eval()` switch its dropout and batch norm.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Sizes(NamedTuple):
    """All that a model knows of its data."""

    words: int  # rows of the word table, padding included
    features: int  # per region
    answers: int


class Batch(NamedTuple):
    """B questions of T tokens, each about an image with N regions. Both are padded."""

    tokens: Int[Array, "B T"]  # padded on the right
    lengths: Int[Array, " B"]  # at least 1
    regions: Float[Array, "B N D"]  # in the type that products should have
    boxes: Float[Array, "B N 4"]  # x1, y1, x2, y2 as fractions of the image
    region_mask: Bool[Array, "B N"]  # true for at least one region of each image

    @property
    def token_mask(self) -> Bool[Array, "B T"]:
        return jnp.arange(self.tokens.shape[1]) < self.lengths[:, None]


class Output(NamedTuple):
    """A logit for each of the A answers, and whatever else a loss or a drawing may want."""

    logits: Float[Array, "B A"]
    # Attention maps and the like, batch first. Under `jit`, those that nobody reads cost nothing.
    internals: Mapping[str, Float[Array, "B ..."]] = {}


class Targets(NamedTuple):
    """K answers for each question, each with a score from 0 to 1. Padding scores zero."""

    answers: Int[Array, "B K"]
    scores: Float[Array, "B K"]

    def weigh(self, values: Float[Array, "B A"]) -> Float[Array, " B"]:
        """The sum over a question's answers of their values, each times its score."""
        return (jnp.take_along_axis(values, self.answers, 1) * self.scores).sum(1)
