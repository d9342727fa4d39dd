"""BAN: Kim, Jun and Zhang, "Bilinear Attention Networks" (NeurIPS 2018), with its counter.

    Q     = GRU(words)                              one state for each word
    L_git = p_g . (f(r_i) * f(Q_t))                 all glimpses' scores, computed once
    for each glimpse g:
        A = softmax of L_g over all pairs (i, t)
        Q += W sum_it A_it f(r_i) * f(Q_t)  +  f(Count(boxes, max_t L_git))
    j = sum_t Q_t

Each f is a weight-normalised layer of its own with a ReLU. Unlike the authors' code, the attention
and the last sum skip padding.
"""

import functools

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from universal_vqa.layers.attention import masked_softmax, pair_scores
from universal_vqa.layers.counter import MOST, Counter
from universal_vqa.layers.dropout import Dropout
from universal_vqa.layers.kernels.stacked import apply_each
from universal_vqa.layers.recurrent import GRU
from universal_vqa.layers.weight_norm import WeightNormLinear
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Output, Sizes
from universal_vqa.models.question import QuestionEncoder


class Ban(nnx.Module):
    """Bilinear attention network. The defaults are those of "Answer Them All!".

    `dropout` acts before each projection, and `key_dropout` on the attention's keys.
    """

    def __init__(
        self,
        sizes: Sizes,
        *,
        word_width: int = 300,
        width: int = 1024,
        attention_width: int = 3072,
        glimpses: int = 8,
        dropout: float = 0.2,
        key_dropout: float = 0.5,
        classifier_dropout: float = 0.5,
        rngs: nnx.Rngs,
    ):
        reader = GRU(word_width, width, rngs=rngs)
        self.question = QuestionEncoder(WordTable(sizes.words, word_width, rngs=rngs), reader)
        widths = sizes.features, width, attention_width
        self.attention = BilinearAttention(*widths, glimpses, dropout, key_dropout, rngs=rngs)
        self.counter = Counter()
        self.glimpses = nnx.List(
            Glimpse(sizes.features, width, dropout, rngs=rngs) for _ in range(glimpses)
        )
        self.hidden = WeightNormLinear(width, 2 * width, rngs=rngs)
        self.classifier_dropout = Dropout(classifier_dropout, rngs=rngs)
        self.classifier = WeightNormLinear(2 * width, sizes.answers, rngs=rngs)

    def __call__(self, batch: Batch) -> Output:
        words, q = self.question(batch)

        scores = self.attention(batch.regions, words)  # L, as [B, G, N, T]
        is_word, is_region = batch.token_mask[:, None, None], batch.region_mask[:, None, :, None]
        attention = masked_softmax(scores, is_region & is_word, axis=(2, 3))  # A
        region_scores = jnp.where(is_word, scores, -jnp.inf).max(3)
        counts = self.counter(region_scores, batch.boxes, batch.region_mask)

        # What does not depend on the glimpse before is computed for all at once.
        glimpses, dtype = self.glimpses, words.dtype
        regions = apply_each(
            [g.regions for g in glimpses], [g.dropout(batch.regions) for g in glimpses]
        )
        counted = apply_each([g.count for g in glimpses], jnp.unstack(counts.astype(dtype), axis=1))
        maps = jnp.unstack(attention.astype(dtype), axis=1)
        for glimpse, r, a, count in zip(glimpses, regions, maps, counted, strict=True):
            words += (glimpse(nnx.relu(r), words, a) + nnx.relu(count))[:, None]
        j = words.sum(1, where=batch.token_mask[..., None])

        logits = self.classifier(self.classifier_dropout(nnx.relu(self.hidden(j))))
        internals = {
            "question": q,
            "pair_attention": attention,
            "region_attention": attention.sum(3),
            "word_attention": attention.sum(2),
            "counts": counts,
        }
        return Output(logits, internals)


class BilinearAttention(nnx.Module):
    def __init__(
        self,
        features: int,
        word_width: int,
        width: int,
        glimpses: int,
        dropout: float,
        key_dropout: float,
        *,
        rngs: nnx.Rngs,
    ):
        self.dropout = Dropout(dropout, rngs=rngs)
        self.key_dropout = Dropout(key_dropout, rngs=rngs)
        self.key = WeightNormLinear(features, width, rngs=rngs)
        self.query = WeightNormLinear(word_width, width, rngs=rngs)
        self.maps = nnx.Param(jax.random.normal(rngs.params(), (width, glimpses), jnp.float32))
        self.gain = nnx.Param(jnp.linalg.norm(self.maps[...]))
        self.bias = nnx.Param(jax.random.normal(rngs.params(), (glimpses,), jnp.float32))

    def __call__(
        self, regions: Float[Array, "B N D"], words: Float[Array, "B T H"]
    ) -> Float[Array, "B G N T"]:
        keys = self.key_dropout(nnx.relu(self.key(self.dropout(regions))))
        queries = nnx.relu(self.query(self.dropout(words)))
        maps = self.maps[...] * (self.gain[...] / jnp.linalg.norm(self.maps[...]))
        return pair_scores(keys, queries, maps, self.bias[...])


class Glimpse(nnx.Module):
    def __init__(self, features: int, width: int, dropout: float, *, rngs: nnx.Rngs):
        self.dropout = Dropout(dropout, rngs=rngs)
        linear = functools.partial(WeightNormLinear, outputs=width, rngs=rngs)
        self.regions, self.words = linear(features), linear(width)
        self.joint, self.count = linear(width), linear(MOST + 1)

    def __call__(
        self,
        regions: Float[Array, "B N H"],
        words: Float[Array, "B T H"],
        attention: Float[Array, "B N T"],
    ) -> Float[Array, "B H"]:
        """W sum_it A_it f(r_i) * f(Q_t), given f(r_i)."""
        words = nnx.relu(self.words(self.dropout(words)))
        return self.joint(self.dropout((regions * (attention @ words)).sum(1)))
