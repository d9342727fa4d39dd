"""MAC: Hudson and Manning, "Compositional Attention Networks for Machine Reasoning" (ICLR 2018).

    w, q = BiLSTM(words),  k_n = W r_n
    for each step i:
        c_i = attention over the words w, led by W_i tanh(W q)      control
        p_i = attention over k, led by the memory m and by c_i      read
        m   = W [m ; p_i]                                           write
    logits = MLP([m ; W q])

This is the standard configuration of the authors' code, in which a control does not see the one
before it and the write unit has no gate. The linear stem is that of "Answer Them All!".
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from universal_vqa.layers.attention import attend, masked_softmax, pair_scores
from universal_vqa.layers.linear import GlorotLinear
from universal_vqa.layers.mode import Mode
from universal_vqa.layers.recurrent import LSTM
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Model, Output, Recipe, Sizes


@dataclasses.dataclass(frozen=True)
class MacSettings:
    word_width: int = 300
    question_width: int = 256  # in each direction; everything else has twice this
    steps: int = 12
    dropout: float = 0.15
    question_dropout: float = 0.08


RECIPE = Recipe(
    published={
        "loss": "softmax",
        "optimizer.name": "adam",
        "optimizer.rate": 1e-4,
        "optimizer.clip": 8.0,
        "optimizer.average_decay": 0.999,
        "schedule.halve_on_plateau": True,
    },
    by_dataset={name: {"loss": "bce"} for name in ("vqa1", "vqa2", "cvqa", "vqacp2")},
    narrow={
        "network.word_width": 32,
        "network.question_width": 32,
        "network.steps": 4,
        "network.dropout": 0.0,
        "network.question_dropout": 0.0,
    },
)


class ControlUnit(nnx.Module):
    """No control depends on the memory, so all steps are computed at once."""

    def __init__(self, width: int, steps: int, *, rngs: nnx.Rngs):
        self.question = GlorotLinear(width, width, rngs=rngs)
        self.steps = nnx.List(GlorotLinear(width, width, rngs=rngs) for _ in range(steps))
        self.score = GlorotLinear(width, 1, rngs=rngs)

    def __call__(
        self, words: Float[Array, "B T H"], q: Float[Array, "B H"], mask: Bool[Array, "B T"]
    ) -> tuple[Float[Array, "B S H"], Float[Array, "B S T"]]:
        asked = jnp.tanh(self.question(q))
        leads = jnp.stack([step(asked) for step in self.steps], 1)
        scores = pair_scores(leads, words, self.score.kernels[0][...], self.score.bias[...])
        attention = masked_softmax(scores[:, 0], mask[:, None])
        return attention.astype(words.dtype) @ words, attention


class ReadUnit(nnx.Module):
    def __init__(self, width: int, *, rngs: nnx.Rngs):
        linear = functools.partial(GlorotLinear, outputs=width, rngs=rngs)
        self.knowledge, self.memory = linear(width), linear(width)
        self.join, self.relate = linear([width, width]), linear(width)
        self.score = GlorotLinear(width, 1, rngs=rngs)

    def prepare(self, knowledge: Float[Array, "B N H"]) -> tuple[Array, Array]:
        """The terms that do not involve the memory."""
        known = self.knowledge(knowledge)
        return known, self.join.share(1, known)

    def match(
        self,
        prepared: tuple[Array, Array],
        memory: Float[Array, "B H"],
        control: Float[Array, "B H"],
    ) -> Float[Array, "B N H"]:
        known, joined = prepared
        joined += self.join.share(0, known * self.memory(memory)[:, None])
        return nnx.elu(self.relate(nnx.elu(joined)) * control[:, None])


class Mac(Model):
    Settings, recipe = MacSettings, RECIPE

    def __init__(self, sizes: Sizes, settings: MacSettings, *, rngs: nnx.Rngs):
        self.settings = settings
        width = 2 * settings.question_width
        linear = functools.partial(GlorotLinear, outputs=width, rngs=rngs)
        draw = functools.partial(jax.random.uniform, minval=-1)

        self.words = WordTable(sizes.words, settings.word_width, draw=draw, rngs=rngs)
        self.question = LSTM(settings.word_width, settings.question_width, directions=2, rngs=rngs)
        self.stem = linear(sizes.features)
        self.first_memory = nnx.Param(jax.random.normal(rngs.params(), (width,), jnp.float32))
        self.control = ControlUnit(width, settings.steps, rngs=rngs)
        self.read = ReadUnit(width, rngs=rngs)
        self.write = linear([width, width])
        self.recall, self.hidden = linear(width), linear([width, width])
        self.classifier = GlorotLinear(width, sizes.answers, rngs=rngs)

    def __call__(self, batch: Batch, mode: Mode) -> Output:
        drop = functools.partial(mode.dropout, rate=self.settings.dropout)
        # Without dropout a word has one vector, and every step sees the same knowledge.
        noisy = mode.seeds is not None and self.settings.dropout > 0
        if noisy:
            words, q = self.question(drop(self.words(mode)[batch.tokens]), mask=batch.token_mask)
        else:
            words, q = self.question.read_words(self.words(mode), batch.tokens, batch.token_mask)
        q = mode.dropout(q, self.settings.question_dropout)
        knowledge = self.stem(batch.regions)
        controls, word_attention = self.control(words, q, batch.token_mask)

        memory = jnp.broadcast_to(self.first_memory[...].astype(q.dtype), q.shape)
        kept = drop(jnp.ones_like(memory))  # one mask for all steps
        memories, region_attention = [], []
        for step in range(self.settings.steps):
            if noisy or step == 0:
                prepared = self.read.prepare(drop(knowledge))
            match = self.read.match(prepared, drop(kept * memory), controls[:, step])
            found, attention = attend(self.read.score(drop(match)), knowledge, batch.region_mask)
            memory = self.write(memory, found)
            memories.append(memory)
            region_attention.append(attention)

        hidden = nnx.elu(self.hidden(drop(memory), drop(self.recall(q))))
        internals = {
            "question": q,
            "word_attention": word_attention,
            "region_attention": jnp.stack(region_attention, 1),
            "memories": jnp.stack(memories, 1),
        }
        return Output(self.classifier(drop(hidden)), internals)
