"""RN: Santoro et al., "A Simple Neural Network Module for Relational Reasoning" (NeurIPS 2017).

    o_i = [r_i ; GRU(words)]
    s   = BatchNorm(sum_ij g([o_j ; o_i]))          over all ordered pairs
    logits = f(s)

This is the network in the code of "Answer Them All!". That paper's CLEVR score came from another,
which was not released.
"""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
from flax import nnx

from universal_vqa.layers.linear import Linear
from universal_vqa.layers.norm import BatchNorm
from universal_vqa.layers.precision import upcast
from universal_vqa.layers.recurrent import GRU
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Output, Sizes
from universal_vqa.models.question import QuestionEncoder


class Rn(nnx.Module):
    """Relation network. The defaults are those of the code of "Answer Them All!".

    `pair_widths` are those of g's layers, and `head_widths` those of f's.
    """

    def __init__(
        self,
        sizes: Sizes,
        *,
        word_width: int = 300,
        question_width: int = 1024,
        pair_widths: Sequence[int] = (512, 512, 512, 512),
        head_widths: Sequence[int] = (512, 512),
        rngs: nnx.Rngs,
    ):
        pair, head = pair_widths, (pair_widths[-1], *head_widths)
        reader = GRU(word_width, question_width, rngs=rngs)
        self.question = QuestionEncoder(WordTable(sizes.words, word_width, rngs=rngs), reader)
        self.pairing = Linear([sizes.features, question_width] * 2, pair[0], rngs=rngs)
        self.relation = nnx.List(Linear(*ends, rngs=rngs) for ends in itertools.pairwise(pair))
        self.norm = BatchNorm(pair[-1])
        self.head = nnx.List(Linear(*ends, rngs=rngs) for ends in itertools.pairwise(head))
        self.classifier = Linear(head[-1], sizes.answers, rngs=rngs)

    def __call__(self, batch: Batch) -> Output:
        r, mask, q = batch.regions, batch.region_mask, self.question(batch).summary

        # Each part is projected before it is broadcast, so the pairs' inputs are never built.
        g = nnx.relu(self.pairing(r[:, None], q, r[:, :, None], q))  # [B, N, N, H]
        for layer in self.relation:
            g = nnx.relu(layer(g))
        g = jnp.where((mask[:, None] & mask[:, :, None])[..., None], upcast(g), 0)

        s = self.norm(g.sum((1, 2)), jnp.ones(len(q))).astype(q.dtype)
        for layer in self.head:  # f
            s = nnx.relu(layer(s))
        return Output(self.classifier(s), {"question": q, "edges": g.mean(3)})
