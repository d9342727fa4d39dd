"""T5 (Raffel et al. 2020), with the gated layers and separate output matrix of flan-T5.

Axes: B sentences, S source tokens, T target tokens, D width, H heads, K a head's width, V words.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from universal_vqa.layers.dropout import Dropout
from universal_vqa.layers.kernels.product import multiply
from universal_vqa.layers.precision import upcast
from universal_vqa.layers.pretrained import ACTIVATIONS, Memory, split_heads

PADDING, END = 0, 1  # the decoder also starts from PADDING
HIDDEN = -1e9  # added to the attention score of a token that must not be seen

States = Float[Array, "B T D"]
Bias = Float[Array, "#B #H #T S"]


@dataclasses.dataclass(frozen=True)
class T5Settings:
    """The defaults are t5-small's."""

    words: int = 32128
    width: int = 512
    heads: int = 8
    head_width: int = 64
    hidden: int = 2048
    encoder_layers: int = 6
    decoder_layers: int = 6
    activation: str = "relu"
    gated: bool = False
    tied: bool = True  # the word table is also the output matrix
    scaled: bool = True  # the decoder's output is divided by the root of its width
    distance_buckets: int = 32
    max_distance: int = 128
    epsilon: float = 1e-6
    dropout: float = 0.1
    dtype: str = "float32"  # of the products


class Source(NamedTuple):
    """An encoded sentence, as the decoder reads it."""

    memories: list[Memory]  # one for each layer
    bias: Bias


class T5(nnx.Module):
    def __init__(self, settings: T5Settings, *, rngs: nnx.Rngs):
        self.settings, self.dropout = settings, Dropout(settings.dropout, rngs=rngs)
        self.words = _normal(rngs, (settings.words, settings.width), 1.0)
        self.encoder = Stack(settings, settings.encoder_layers, decodes=False, rngs=rngs)
        self.decoder = Stack(settings, settings.decoder_layers, decodes=True, rngs=rngs)
        self.output = None if settings.tied else Dense(settings.width, settings.words, rngs=rngs)

    def __call__(
        self, source: Int[Array, "B S"], target: Int[Array, "B T"]
    ) -> Float[Array, "B T V"]:
        """The logits of each target token, given those before it."""
        previous = jnp.pad(target[:, :-1], ((0, 0), (1, 0)), constant_values=PADDING)
        past = self.empty_past(len(target), target.shape[1])
        return self.decode(previous, 0, past, self.read(source))[0]

    def encode(self, tokens: Int[Array, "B S"]) -> Float[Array, "B S D"]:
        x = self._embed(tokens)
        bias = self.encoder.position_bias(tokens.shape[1]) + _padding_bias(tokens)
        for layer in self.encoder.layers:
            x, _ = layer.attention(x, bias)
            x = layer.feed_forward(x)
        return self.dropout(self.encoder.norm(x))

    def read(self, tokens: Int[Array, "B S"]) -> Source:
        encoded = self.encode(tokens)
        memories = [layer.source_attention.memory(encoded) for layer in self.decoder.layers]
        return Source(memories, _padding_bias(tokens))

    def empty_past(self, sentences: int, length: int) -> list[Memory]:
        shape = sentences, self.settings.heads, length, self.settings.head_width
        return [Memory(*[jnp.zeros(shape, self.settings.dtype)] * 2) for _ in self.decoder.layers]

    def decode(
        self,
        tokens: Int[Array, "B T"],
        start: Int[Array, ""] | int,
        past: list[Memory],
        source: Source,
    ) -> tuple[Float[Array, "B T V"], list[Memory]]:
        """Reads `tokens` from position `start` on, and returns `past` with them written in."""
        x, written = self._embed(tokens), []
        every_bias = self.decoder.position_bias(past[0].keys.shape[2])
        bias = jax.lax.dynamic_slice_in_dim(every_bias, start, tokens.shape[1], axis=2)
        for layer, own, encoded in zip(self.decoder.layers, past, source.memories, strict=True):
            x, own = layer.attention(x, bias, own, start)
            x = layer.source_attention(x, encoded, source.bias)
            x = layer.feed_forward(x)
            written.append(own)
        x = self.dropout(self.decoder.norm(x))
        if self.settings.scaled:
            x *= self.settings.width**-0.5
        return upcast(self.output(x) if self.output else multiply(x, self.words[...].T)), written

    def _embed(self, tokens: Int[Array, "B T"]) -> States:
        return self.dropout(self.words[...][tokens])


class Stack(nnx.Module):
    def __init__(self, settings: T5Settings, depth: int, *, decodes: bool, rngs: nnx.Rngs):
        self.settings, self.decodes = settings, decodes
        shape = settings.distance_buckets, settings.heads
        self.distances = _normal(rngs, shape, 1.0)  # smaller, and word order is learned slowly
        self.layers = nnx.List(Layer(settings, decodes, rngs=rngs) for _ in range(depth))
        self.norm = RmsNorm(settings)

    def position_bias(self, length: int) -> Float[Array, "1 H T T"]:
        """One learned score for each head and bucket of distance, which all layers share."""
        ahead = np.arange(length) - np.arange(length)[:, None]
        buckets, reach = self.settings.distance_buckets, self.settings.max_distance
        if self.decodes:
            bucket = distance_bucket(np.maximum(-ahead, 0), buckets, reach)
        else:
            bucket = distance_bucket(abs(ahead), buckets // 2, reach) + buckets // 2 * (ahead > 0)
        bias = self.distances[...][bucket].transpose(2, 0, 1)[None]
        return jnp.where(self.decodes & (ahead > 0), HIDDEN, bias)


def distance_bucket(
    distance: Int[np.ndarray, "..."], buckets: int, reach: int
) -> Int[np.ndarray, "..."]:
    """Half of the buckets hold one distance each, and the rest widen up to `reach`."""
    exact = buckets // 2
    share = np.log2(np.maximum(distance, exact) / exact) / np.log2(reach / exact)
    far = np.minimum(exact + (share * (buckets - exact)).astype(int), buckets - 1)
    return np.where(distance < exact, distance, far)


class Layer(nnx.Module):
    """Each part adds to its input. That sum stays in float32, since T5's grows very large."""

    def __init__(self, settings: T5Settings, decodes: bool, *, rngs: nnx.Rngs):
        self.attention = SelfAttention(settings, rngs=rngs)
        if decodes:
            self.source_attention = SourceAttention(settings, rngs=rngs)
        self.feed_forward = FeedForward(settings, rngs=rngs)


class Attention(nnx.Module):
    def __init__(self, settings: T5Settings, *, rngs: nnx.Rngs):
        self.heads, self.dropout = settings.heads, Dropout(settings.dropout, rngs=rngs)
        width, inner = settings.width, settings.heads * settings.head_width
        self.norm = RmsNorm(settings)
        # T5 has the usual 1/sqrt(K) in the initial queries, and not in the scores.
        self.query = Dense(width, inner, gain=settings.head_width**-0.5, rngs=rngs)
        self.key, self.value = Dense(width, inner, rngs=rngs), Dense(width, inner, rngs=rngs)
        self.output = Dense(inner, width, rngs=rngs)

    def memory(self, x: Float[Array, "B S D"]) -> Memory:
        return Memory(split_heads(self.key(x), self.heads), split_heads(self.value(x), self.heads))

    def attend(self, x: States, memory: Memory, bias: Bias) -> States:
        scores = jnp.einsum("bhtk,bhsk->bhts", split_heads(self.query(x), self.heads), memory.keys)
        weights = self.dropout(jax.nn.softmax(upcast(scores) + bias))
        found = jnp.einsum("bhts,bhsk->bthk", weights.astype(x.dtype), memory.values)
        return self.dropout(self.output(found.reshape(*x.shape[:2], -1)))


class SelfAttention(Attention):
    def __call__(
        self,
        x: States,
        bias: Bias,
        past: Memory | None = None,
        start: Int[Array, ""] | int = 0,
    ) -> tuple[States, Memory]:
        normed = self.norm(x)
        memory = self.memory(normed)
        memory = memory if past is None else past.written(memory, start)
        return x + self.attend(normed, memory, bias), memory


class SourceAttention(Attention):
    def __call__(self, x: States, memory: Memory, bias: Bias) -> States:
        return x + self.attend(self.norm(x), memory, bias)


class FeedForward(nnx.Module):
    def __init__(self, settings: T5Settings, *, rngs: nnx.Rngs):
        self.settings, self.norm = settings, RmsNorm(settings)
        self.dropout = Dropout(settings.dropout, rngs=rngs)
        self.up = Dense(settings.width, settings.hidden, rngs=rngs)
        self.gated = Dense(settings.width, settings.hidden, rngs=rngs) if settings.gated else None
        self.down = Dense(settings.hidden, settings.width, rngs=rngs)

    def __call__(self, x: States) -> States:
        normed = self.norm(x)
        hidden = ACTIVATIONS[self.settings.activation](self.up(normed))  # type: ignore[operator]
        if self.gated:
            hidden *= self.gated(normed)
        return x + self.dropout(self.down(self.dropout(hidden)))


class RmsNorm(nnx.Module):
    def __init__(self, settings: T5Settings):
        self.scale, self.epsilon = nnx.Param(jnp.ones(settings.width)), settings.epsilon
        self.dtype = settings.dtype

    def __call__(self, x: States) -> States:
        unit = x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + self.epsilon)
        return (unit * self.scale[...]).astype(self.dtype)


class Dense(nnx.Module):
    """T5 has no biases."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0, *, rngs: nnx.Rngs):
        self.kernel = _normal(rngs, (inputs, outputs), gain * inputs**-0.5)

    def __call__(self, x: Float[Array, "B T I"]) -> Float[Array, "B T O"]:
        return multiply(x, self.kernel[...])


def _padding_bias(tokens: Int[Array, "B S"]) -> Float[Array, "B 1 1 S"]:
    return jnp.where(tokens == PADDING, HIDDEN, 0.0)[:, None, None]


def _normal(rngs: nnx.Rngs, shape: tuple[int, int], deviation: float) -> nnx.Param:
    return nnx.Param(deviation * jax.random.normal(rngs.params(), shape, jnp.float32))
