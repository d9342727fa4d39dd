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

import dataclasses
import functools

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from universal_vqa.layers.attention import masked_softmax, pair_scores
from universal_vqa.layers.counter import MOST, Counter
from universal_vqa.layers.mode import Mode
from universal_vqa.layers.recurrent import GRU
from universal_vqa.layers.weight_norm import WeightNormLinear
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Model, Output, Recipe, Sizes


@dataclasses.dataclass(frozen=True)
class BanSettings:
    word_width: int = 300
    width: int = 1024
    attention_width: int = 3072
    glimpses: int = 8
    dropout: float = 0.2  # before each projection
    key_dropout: float = 0.5
    classifier_dropout: float = 0.5


RECIPE = Recipe(
    published={
        "epochs": 13,
        "batch_size": 256,
        "optimizer.rate": 2e-3,
        "optimizer.clip": 0.25,
        "schedule.first_epochs": (0.25, 0.5, 0.75),
        "schedule.step_from": 11,
    },
    by_dataset={
        "vqa2": {"optimizer.rate": 1.4e-3},  # the authors' rate for train and val together
        "clevr": {"epochs": 20},
        "cogent": {"epochs": 20},
    },
    narrow={
        "network.word_width": 32,
        "network.width": 48,
        "network.attention_width": 48,
        "network.glimpses": 2,
        "network.dropout": 0.0,
        "network.key_dropout": 0.0,
        "network.classifier_dropout": 0.0,
    },
)


class BilinearAttention(nnx.Module):
    def __init__(self, features: int, settings: BanSettings, *, rngs: nnx.Rngs):
        self.settings = settings
        width, glimpses = settings.attention_width, settings.glimpses
        self.key = WeightNormLinear(features, width, rngs=rngs)
        self.query = WeightNormLinear(settings.width, width, rngs=rngs)
        self.maps = nnx.Param(jax.random.normal(rngs.params(), (width, glimpses), jnp.float32))
        self.gain = nnx.Param(jnp.linalg.norm(self.maps[...]))
        self.bias = nnx.Param(jax.random.normal(rngs.params(), (glimpses,), jnp.float32))

    def __call__(
        self, regions: Float[Array, "B N D"], words: Float[Array, "B T H"], mode: Mode
    ) -> Float[Array, "B G N T"]:
        drop = functools.partial(mode.dropout, rate=self.settings.dropout)
        keys = mode.dropout(nnx.relu(self.key(drop(regions))), self.settings.key_dropout)
        queries = nnx.relu(self.query(drop(words)))
        maps = self.maps[...] * (self.gain[...] / jnp.linalg.norm(self.maps[...]))
        return pair_scores(keys, queries, maps, self.bias[...])


class Glimpse(nnx.Module):
    def __init__(self, features: int, settings: BanSettings, *, rngs: nnx.Rngs):
        self.dropout = settings.dropout
        linear = functools.partial(WeightNormLinear, outputs=settings.width, rngs=rngs)
        self.regions, self.words = linear(features), linear(settings.width)
        self.joint, self.count = linear(settings.width), linear(MOST + 1)

    def __call__(
        self,
        regions: Float[Array, "B N D"],
        words: Float[Array, "B T H"],
        attention: Float[Array, "B N T"],
        count: Float[Array, "B C"],
        mode: Mode,
    ) -> Float[Array, "B H"]:
        """What this glimpse adds to the state of every word."""
        drop = functools.partial(mode.dropout, rate=self.dropout)
        seen, read = nnx.relu(self.regions(drop(regions))), nnx.relu(self.words(drop(words)))
        joint = (seen * (attention.astype(read.dtype) @ read)).sum(1)
        return self.joint(drop(joint)) + nnx.relu(self.count(count.astype(joint.dtype)))


class Ban(Model):
    Settings, recipe = BanSettings, RECIPE

    def __init__(self, sizes: Sizes, settings: BanSettings, *, rngs: nnx.Rngs):
        self.settings = settings
        self.words = WordTable(sizes.words, settings.word_width, rngs=rngs)
        self.question = GRU(settings.word_width, settings.width, rngs=rngs)
        self.attention = BilinearAttention(sizes.features, settings, rngs=rngs)
        self.counter = Counter()
        self.glimpses = nnx.List(
            Glimpse(sizes.features, settings, rngs=rngs) for _ in range(settings.glimpses)
        )
        self.hidden = WeightNormLinear(settings.width, 2 * settings.width, rngs=rngs)
        self.classifier = WeightNormLinear(2 * settings.width, sizes.answers, rngs=rngs)

    def __call__(self, batch: Batch, mode: Mode) -> Output:
        words, q = self.question.read_words(self.words(mode), batch.tokens, batch.token_mask)

        scores = self.attention(batch.regions, words, mode)
        is_word, is_region = batch.token_mask[:, None, None], batch.region_mask[:, None, :, None]
        attention = masked_softmax(scores, is_region & is_word, axis=(2, 3))
        region_scores = jnp.where(is_word, scores, -jnp.inf).max(3)
        counts = self.counter(region_scores, batch.boxes, batch.region_mask)

        for g, glimpse in enumerate(self.glimpses):
            words += glimpse(batch.regions, words, attention[:, g], counts[:, g], mode)[:, None]

        hidden = nnx.relu(self.hidden(words.sum(1, where=batch.token_mask[..., None])))
        logits = self.classifier(mode.dropout(hidden, self.settings.classifier_dropout))
        internals = {
            "question": q,
            "pair_attention": attention,
            "region_attention": attention.sum(3),
            "word_attention": attention.sum(2),
            "counts": counts,
        }
        return Output(logits, internals)
