"""FiLM (Perez et al., AAAI 2018) on regions, from stock Flax layers: the question scales and
shifts each block's features.

    uvqa train --config=configs/benchmark.py:model=film:Film,demo --workdir=runs/film
    uvqa eval runs/film --import film
"""

import jax
import jax.numpy as jnp
from flax import nnx

from universal_vqa import Batch, Output, Sizes


class Film(nnx.Module):
    def __init__(
        self,
        sizes: Sizes,
        *,
        width: int = 64,
        blocks: int = 2,
        dropout: float = 0.05,
        rngs: nnx.Rngs,
    ):
        self.embed = nnx.Embed(sizes.words, 32, rngs=rngs)
        self.rnn = nnx.RNN(nnx.GRUCell(32, width, rngs=rngs))
        self.stem = nnx.Linear(sizes.features, width, rngs=rngs)
        self.blocks = nnx.List(FilmBlock(width, rngs=rngs) for _ in range(blocks))
        self.hidden = nnx.Linear(2 * width, 2 * width, rngs=rngs)
        self.dropout = nnx.Dropout(dropout, rngs=rngs)
        self.head = nnx.Linear(2 * width, sizes.answers, rngs=rngs)
        self.question_head = nnx.Linear(width, sizes.answers, rngs=rngs)  # for rubi.py

    def __call__(self, batch: Batch) -> Output:
        q, _ = self.rnn(self.embed(batch.tokens), seq_lengths=batch.lengths, return_carry=True)
        x, real = self.stem(batch.regions), batch.region_mask[..., None]
        for block in self.blocks:
            x = block(x, q, real)
        pooled = jnp.concatenate([x.sum(1, where=real), q], -1)
        logits = self.head(self.dropout(nnx.relu(self.hidden(pooled))))
        return Output(logits, {"question_logits": self.question_head(jax.lax.stop_gradient(q))})


class FilmBlock(nnx.Module):
    def __init__(self, width: int, *, rngs: nnx.Rngs):
        self.linear = nnx.Linear(width, width, rngs=rngs)
        self.norm = nnx.BatchNorm(width, use_scale=False, use_bias=False, momentum=0.9, rngs=rngs)
        self.film = nnx.Linear(width, 2 * width, rngs=rngs)

    def __call__(self, x: jax.Array, q: jax.Array, real: jax.Array) -> jax.Array:
        gamma, beta = jnp.split(self.film(q)[:, None], 2, -1)
        return x + nnx.relu((1 + gamma) * self.norm(self.linear(x), mask=real) + beta)
