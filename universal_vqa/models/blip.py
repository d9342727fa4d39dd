"""BLIP for question answering (Li et al. 2022, figure 5a), without its image tower.

One BERT reads the question and looks at the picture's patches. A second writes the answer, token by
token, and looks at what the first has read.

Axes: B questions, T their tokens, L an answer's tokens, N regions, D width, V words.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.layers.pretrained import (
    ACTIVATIONS,
    Attention,
    Dense,
    FeedForward,
    Memory,
    Norm,
    RegionAttention,
    StackSettings,
    States,
    Visible,
    blank,
)
from universal_vqa.models.interface import Batch

PADDING = 0
FAINT = 0.75  # of the median length of a picture's features


@dataclasses.dataclass(frozen=True)
class BlipSettings(StackSettings):
    words: int
    positions: int
    question_start: int  # these three are tokens
    answer_start: int
    end: int


class Reading(NamedTuple):
    """A question about a picture, as the decoder sees it."""

    memories: list[Memory]  # one for each layer
    mask: Bool[Array, "B T"]
    attention: Float[Array, "B 1 N"]  # each region's share, for those who ask


class Blip(nnx.Module):
    """With a `rank`, the products of its layers have low-rank adapters."""

    def __init__(self, settings: BlipSettings, rank: int = 0):
        self.settings = settings
        self.encoder, self.decoder = Bert(settings, rank, False), Bert(settings, rank, True)
        self.transform = Dense(settings.width, settings.width)
        self.transform_norm = Norm(settings.width, settings.epsilon)
        self.output = Dense(settings.width, settings.words)

    def read(self, batch: Batch) -> Reading:
        tokens = jnp.pad(batch.tokens, ((0, 0), (1, 1))).at[:, 0].set(self.settings.question_start)
        places, last = jnp.arange(tokens.shape[1]), batch.lengths[:, None] + 1
        tokens, mask = jnp.where(places == last, self.settings.end, tokens), places <= last
        x, looks = self.encoder.embed(tokens, places), []
        for layer in self.encoder.layers:
            x = layer.attend(x, layer.attention.memory(x), mask[:, None])
            found, look = layer.source_attention(x, batch.regions)
            x = layer.finish(x, found)
            looks.append(look)
        memories = [layer.source_attention.memory(x) for layer in self.decoder.layers]
        return Reading(memories, mask, _attention(looks, batch))

    def empty_past(self, questions: int, slots: int) -> list[Memory]:
        heads = self.settings.heads
        zeros = jnp.zeros((questions, heads, slots, self.settings.width // heads))
        return [Memory(zeros, zeros) for _ in self.decoder.layers]

    def decode(
        self,
        reading: Reading,
        tokens: Int[Array, "B L"],
        places: Int[Array, "#L"],
        visible: Visible,
        past: list[Memory],
        slot: Int[Array, ""] | int,
    ) -> tuple[Float[Array, "B L V"], list[Memory]]:
        """The logits after each of `tokens`, which stand at those places in their answers and see
        the `visible` slots of `past`. They are written into it first, from `slot` on."""
        x, written = self.decoder.embed(tokens, places), []
        for layer, own, source in zip(self.decoder.layers, past, reading.memories, strict=True):
            written.append(own.written(layer.attention.memory(x), slot))
            x = layer.attend(x, written[-1], visible)
            x = layer.finish(x, layer.source_attention(x, source, reading.mask[:, None]))
        x = self.transform_norm(ACTIVATIONS[self.settings.activation](self.transform(x)))
        return self.output(x), written

    def logits(self, reading: Reading, answers: Int[Array, "B L"]) -> Float[Array, "B L V"]:
        """Of each token of the answers, given those before it."""
        previous = jnp.roll(answers, 1, 1).at[:, 0].set(self.settings.answer_start)
        places, past = jnp.arange(answers.shape[1]), self.empty_past(*answers.shape)
        return self.decode(reading, previous, places, places <= places[None, :, None], past, 0)[0]

    def log_probability(self, reading: Reading, answers: Int[Array, "B L"]) -> Float[Array, " B"]:
        """Each answer has its `end` token, and then padding."""
        every = jax.nn.log_softmax(self.logits(reading, answers))
        return jnp.take_along_axis(every, answers[..., None], 2)[..., 0].sum(
            1, where=answers != PADDING
        )


def _attention(looks: list[Float[Array, "B T H N"]], batch: Batch) -> Float[Array, "B 1 N"]:
    """Of the question's words in the upper layers, which look for what is asked.

    A head with nothing to look for rests on patches whose features are nearly zero. Those are left
    out, and so is the class token, which is no place in the picture.
    """
    norms = jnp.linalg.norm(batch.regions.astype(jnp.float32), axis=2)[:, None]
    shown = (norms > FAINT * jnp.median(norms, 2, keepdims=True)).at[..., 0].set(False)
    upper = jnp.stack(looks[len(looks) // 2 :]).mean((0, 3))[:, 1:-1]
    weights = shown * upper.sum(1, where=batch.token_mask[..., None], keepdims=True)
    return weights / weights.sum(2, keepdims=True)


class Bert(nnx.Module):
    def __init__(self, settings: BlipSettings, rank: int, decodes: bool):
        self.words = blank(settings.words, settings.width)
        self.positions = blank(settings.positions, settings.width)
        self.norm = Norm(settings.width, settings.epsilon)
        self.layers = nnx.List(BertLayer(settings, rank, decodes) for _ in range(settings.layers))

    def embed(self, tokens: Int[Array, "B T"], places: Int[Array, "#T"]) -> States:
        return self.norm(self.words[...][tokens] + self.positions[...][places])


class BertLayer(nnx.Module):
    """Self-attention, attention to a source, and a feed-forward block, each followed by a norm."""

    def __init__(self, settings: BlipSettings, rank: int, decodes: bool):
        width, heads = settings.width, settings.heads
        self.attention = Attention(width, heads, rank)
        self.source_attention: Any = (Attention if decodes else RegionAttention)(width, heads, rank)
        self.feed_forward = FeedForward(width, settings.hidden, settings.activation, rank)
        self.attention_norm, self.source_attention_norm, self.feed_forward_norm = (
            Norm(width, settings.epsilon) for _ in range(3)
        )

    def attend(self, x: States, memory: Memory, visible: Visible) -> States:
        return self.attention_norm(x + self.attention(x, memory, visible))

    def finish(self, x: States, from_source: States) -> States:
        x = self.source_attention_norm(x + from_source)
        return self.feed_forward_norm(x + self.feed_forward(x))
