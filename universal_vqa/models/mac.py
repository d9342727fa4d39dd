"""MAC: Hudson and Manning, "Compositional Attention Networks for Machine Reasoning" (ICLR 2018).

    w, q = BiLSTM(words),  k = W regions
    for each step i:
        c_i = attention over the words w, led by W_i tanh(W q)      control
        r_i = attention over k, led by the memory m and by c_i      read
        m   = W [m ; r_i]                                           write
    logits = MLP([m ; W q])

This is the standard configuration of the authors' code, in which a control does not see the one
before it and the write unit has no gate. The linear stem is that of "Answer Them All!".
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from universal_vqa.layers.attention import attend, masked_softmax, pair_scores
from universal_vqa.layers.dropout import Dropout
from universal_vqa.layers.linear import GlorotLinear, side_by_side
from universal_vqa.layers.recurrent import LSTM
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Output, Sizes
from universal_vqa.models.question import QuestionEncoder


class Mac(nnx.Module):
    """Memory, attention and composition. The defaults are those of its authors' code.

    `question_width` is that of each direction, and everything else has twice as much. `blank`
    is not theirs. It adds a region of nothing, so that a read says how many objects it found.
    """

    def __init__(
        self,
        sizes: Sizes,
        *,
        word_width: int = 300,
        question_width: int = 256,
        steps: int = 12,
        dropout: float = 0.15,
        question_dropout: float = 0.08,
        blank: bool = False,
        rngs: nnx.Rngs,
    ):
        width = 2 * question_width
        linear = functools.partial(GlorotLinear, outputs=width, rngs=rngs)
        draw = functools.partial(jax.random.uniform, minval=-1)
        self.question = QuestionEncoder(
            WordTable(sizes.words, word_width, draw=draw, rngs=rngs),
            LSTM(word_width, question_width, directions=2, rngs=rngs),
            Dropout(dropout, rngs=rngs),
        )
        self.question_dropout = Dropout(question_dropout, rngs=rngs)
        self.dropout = Dropout(dropout, rngs=rngs)
        self.stem, self.blank = linear(sizes.features), blank
        self.first_memory = nnx.Param(jax.random.normal(rngs.params(), (width,), jnp.float32))
        self.control = ControlUnit(width, steps, rngs=rngs)
        self.read = ReadUnit(width, dropout, rngs=rngs)
        self.write = WriteUnit(width, rngs=rngs)
        self.recall, self.hidden = linear(width), linear([width, width])
        self.classifier = GlorotLinear(width, sizes.answers, rngs=rngs)

    def __call__(self, batch: Batch) -> Output:
        w, q = self.question(batch)
        q = self.question_dropout(q)
        after = [(0, 0), (0, int(self.blank))]
        k = self.stem(jnp.pad(batch.regions, [*after, (0, 0)]))
        mask = jnp.pad(batch.region_mask, after, constant_values=True)
        c, word_attention = self.control(w, q, batch.token_mask)  # [B, S, H]

        m = jnp.broadcast_to(self.first_memory[...].astype(q.dtype), q.shape)
        kept = self.dropout(jnp.ones_like(m))  # one mask for all steps
        memories, region_attention = [], []
        knowledge = self.read.project(k, mask, steps=c.shape[1])
        for k_i, c_i in zip(knowledge, jnp.unstack(c, axis=1), strict=True):
            r, attention = self.read(kept * m, k_i, c_i)
            m = self.write(m, r)
            memories.append(m)
            region_attention.append(attention)

        hidden = nnx.elu(self.hidden(self.dropout(m), self.dropout(self.recall(q))))
        internals = {
            "question": q,
            "word_attention": word_attention,
            "region_attention": jnp.stack(region_attention, 1)[..., : batch.regions.shape[1]],
            "memories": jnp.stack(memories, 1),
        }
        return Output(self.classifier(self.dropout(hidden)), internals)


class ControlUnit(nnx.Module):
    """Equations c1 and c2. No control depends on the memory, so all are computed at once."""

    def __init__(self, width: int, steps: int, *, rngs: nnx.Rngs):
        self.question = GlorotLinear(width, width, rngs=rngs)
        self.steps = nnx.List(GlorotLinear(width, width, rngs=rngs) for _ in range(steps))
        self.score = GlorotLinear(width, 1, rngs=rngs)

    def __call__(
        self, words: Float[Array, "B T H"], q: Float[Array, "B H"], mask: Bool[Array, "B T"]
    ) -> tuple[Float[Array, "B S H"], Float[Array, "B S T"]]:
        q = jnp.tanh(self.question(q))
        queries = side_by_side(list(self.steps), q).reshape(len(q), len(self.steps), -1)
        scores = pair_scores(queries, words, self.score.kernels[0][...], self.score.bias[...])
        attention = masked_softmax(scores[:, 0], mask[:, None])
        return attention.astype(words.dtype) @ words, attention


class Knowledge(NamedTuple):
    """The knowledge base, with the terms of equations r1 and r2 that do not involve the memory."""

    k: Float[Array, "B N H"]
    mask: Bool[Array, "B N"]
    projected: Float[Array, "B N H"]
    joined: Float[Array, "B N H"]


class ReadUnit(nnx.Module):
    def __init__(self, width: int, dropout: float, *, rngs: nnx.Rngs):
        linear = functools.partial(GlorotLinear, outputs=width, rngs=rngs)
        self.dropout = Dropout(dropout, rngs=rngs)
        self.knowledge, self.memory = linear(width), linear(width)
        self.join, self.relate = linear([width, width]), linear(width)
        self.score = GlorotLinear(width, 1, rngs=rngs)

    def __call__(
        self, m: Float[Array, "B H"], knowledge: Knowledge, c: Float[Array, "B H"]
    ) -> tuple[Float[Array, "B H"], Float[Array, "B N"]]:
        interaction = knowledge.projected * self.memory(self.dropout(m))[:, None]  # r1
        joined = self.relate(nnx.elu(self.join.term(0, interaction) + knowledge.joined))  # r2
        # r3, without the bias, which a softmax does not see.
        scores = self.score.term(0, self.dropout(nnx.elu(joined * c[:, None])))
        return attend(scores, knowledge.k, knowledge.mask)

    def project(
        self, k: Float[Array, "B N H"], mask: Bool[Array, "B N"], steps: int
    ) -> list[Knowledge]:
        """What each step reads from, all at once. Without dropout, all read the same."""
        copies = steps if self.dropout.active else 1
        # Regions come before steps here, so that padding them moves no mask.
        dropped = self.dropout(jnp.repeat(k[:, :, None], copies, 2))
        projected = self.knowledge(dropped.swapaxes(1, 2))
        joined = self.join.term(1, projected) + self.join.bias[...].astype(k.dtype)
        terms = (jnp.unstack(x, axis=1) for x in (projected, joined))
        return [Knowledge(k, mask, *own) for own in zip(*terms, strict=True)] * (steps // copies)


class WriteUnit(nnx.Module):
    def __init__(self, width: int, *, rngs: nnx.Rngs):
        self.join = GlorotLinear([width, width], width, rngs=rngs)

    def __call__(self, m: Float[Array, "B H"], r: Float[Array, "B H"]) -> Float[Array, "B H"]:
        return self.join(m, r)  # w1
