"""The table of word vectors."""

import jax
import jax.numpy as jnp
from flax import nnx

RESERVED_ROWS = 2  # padding, and words that training never saw


class WordTable(nnx.Module):
    """Reserved rows start at zero, so that an unseen word adds no noise."""

    def __init__(
        self, words: int, width: int, *, draw: nnx.Initializer = jax.random.normal, rngs: nnx.Rngs
    ):
        vectors = draw(rngs.params(), (words, width), jnp.float32)
        self.vectors = nnx.Param(vectors.at[:RESERVED_ROWS].set(0))
