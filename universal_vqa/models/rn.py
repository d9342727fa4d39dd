"""RN: Santoro et al., "A Simple Neural Network Module for Relational Reasoning" (NeurIPS 2017).

    o_i = [r_i ; GRU(words)]
    s   = BatchNorm(sum_ij g([o_j ; o_i]))          over all ordered pairs
    logits = f(s)

This is the network in the code of "Answer Them All!". That paper's CLEVR score came from another,
which was not released.
"""

import dataclasses
import itertools

import jax.numpy as jnp
from flax import nnx

from universal_vqa.layers.linear import Linear
from universal_vqa.layers.mode import Mode, widen
from universal_vqa.layers.norm import BatchNorm
from universal_vqa.layers.recurrent import GRU
from universal_vqa.layers.words import WordTable
from universal_vqa.models import ramen
from universal_vqa.models.interface import Batch, Model, Output, Recipe, Sizes


@dataclasses.dataclass(frozen=True)
class RnSettings:
    word_width: int = 300
    question_width: int = 1024
    pair_widths: tuple[int, ...] = (512, 512, 512, 512)
    head_widths: tuple[int, ...] = (512, 512)


RECIPE = Recipe(
    published=ramen.RECIPE.published,  # their code has one trainer
    narrow={
        "network.word_width": 32,
        "network.question_width": 64,
        "network.pair_widths": (48, 48, 48),
        "network.head_widths": (128, 128),
    },
)


class Rn(Model):
    Settings, recipe = RnSettings, RECIPE

    def __init__(self, sizes: Sizes, settings: RnSettings, *, rngs: nnx.Rngs):
        pair, head = settings.pair_widths, (settings.pair_widths[-1], *settings.head_widths)
        self.words = WordTable(sizes.words, settings.word_width, rngs=rngs)
        self.question = GRU(settings.word_width, settings.question_width, rngs=rngs)
        self.pairing = Linear([sizes.features, settings.question_width] * 2, pair[0], rngs=rngs)
        self.relation = nnx.List(Linear(*ends, rngs=rngs) for ends in itertools.pairwise(pair))
        self.norm = BatchNorm(pair[-1])
        self.head = nnx.List(Linear(*ends, rngs=rngs) for ends in itertools.pairwise(head))
        self.classifier = Linear(head[-1], sizes.answers, rngs=rngs)

    def __call__(self, batch: Batch, mode: Mode) -> Output:
        regions, mask = batch.regions, batch.region_mask
        q = self.question.read_words(self.words(mode), batch.tokens, batch.token_mask).summary

        # Each part is projected before it is broadcast, so the pairs' inputs are never built.
        pairs = nnx.relu(self.pairing(regions[:, None], q, regions[:, :, None], q))
        for layer in self.relation:
            pairs = nnx.relu(layer(pairs))
        pairs = jnp.where((mask[:, None] & mask[:, :, None])[..., None], widen(pairs), 0)

        hidden = self.norm(pairs.sum((1, 2)), jnp.ones(len(q)), mode).astype(mode.dtype)
        for layer in self.head:
            hidden = nnx.relu(layer(hidden))
        return Output(self.classifier(hidden), {"question": q, "edges": pairs.mean(3)})
