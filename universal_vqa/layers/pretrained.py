"""The parts of published transformers, whose weights come from a file.

Products have the type of their kernel, which is rounded once as it is read. All else is float32.
Axes: B examples, T tokens, S tokens looked at, D width, H heads, K a head's width.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.layers.attention import masked_softmax
from universal_vqa.layers.kernels.mixed import matmul

States = Float[Array, "B T D"]
Visible = Bool[Array, "#B #T S"]

# By their names in a config.json. `jax.nn.gelu` goes through erfc, at thrice the cost on a CPU.
ACTIVATIONS = {
    "relu": jax.nn.relu,
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),
    "gelu_new": jax.nn.gelu,
    "gelu_pytorch_tanh": jax.nn.gelu,
    "silu": jax.nn.silu,
}


@dataclasses.dataclass(frozen=True)
class StackSettings:
    width: int
    heads: int
    hidden: int
    layers: int
    activation: str
    epsilon: float


def blank(*shape: int) -> nnx.Param:
    return nnx.Param(jnp.zeros(shape, jnp.float32))


class Norm(nnx.Module):
    """Layer norm. Flax's draws random keys as it is made, which costs seconds in loading."""

    def __init__(self, width: int, epsilon: float):
        self.scale, self.bias, self.epsilon = blank(width), blank(width), epsilon

    def __call__(self, x: States) -> States:
        # With `jax.nn.standardize`, a CPU's training step is several times slower.
        centred = x - x.mean(-1, keepdims=True)
        unit = centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + self.epsilon)
        return unit * self.scale[...] + self.bias[...]


class Dense(nnx.Module):
    """x W + b. With a `rank` it adds x Down Up, the low-rank adapter of Hu et al. 2021."""

    def __init__(self, inputs: int, outputs: int, rank: int = 0):
        self.kernel, self.bias, self.rank = blank(inputs, outputs), blank(outputs), rank
        if rank:
            self.down, self.up = blank(inputs, rank), blank(rank, outputs)

    def __call__(self, x: Float[Array, "... I"]) -> Float[Array, "... O"]:
        kernel = self.kernel[...]
        rows = x.reshape(-1, x.shape[-1])
        y = matmul(rows, kernel, kernel.dtype) + self.bias[...]
        y = y + rows @ self.down[...] @ self.up[...] if self.rank else y
        return y.reshape(*x.shape[:-1], -1)


class FeedForward(nnx.Module):
    def __init__(self, width: int, hidden: int, activation: str, rank: int = 0):
        self.expand, self.contract = Dense(width, hidden, rank), Dense(hidden, width, rank)
        self.activation = activation

    def __call__(self, x: States) -> States:
        return self.contract(ACTIVATIONS[self.activation](self.expand(x)))


class Memory(NamedTuple):
    """What attention looks at."""

    keys: Float[Array, "B H S K"]
    values: Float[Array, "B H S K"]

    def written(self, new: Memory, start: Int[Array, ""] | int) -> Memory:
        """With `new` in its slots from `start` on."""
        write = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=start, axis=2)
        return jax.tree.map(write, self, new)


def split_heads(x: Float[Array, "B T H*K"], heads: int) -> Float[Array, "B H T K"]:
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def join_heads(x: Float[Array, "B H T K"]) -> Float[Array, "B T H*K"]:
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


class Attention(nnx.Module):
    def __init__(self, width: int, heads: int, rank: int = 0):
        self.heads = heads
        self.query, self.key, self.value, self.merge = (Dense(width, width, rank) for _ in range(4))

    def memory(self, x: Float[Array, "B S D"]) -> Memory:
        return Memory(split_heads(self.key(x), self.heads), split_heads(self.value(x), self.heads))

    def __call__(self, x: States, memory: Memory, visible: Visible | None = None) -> States:
        queries, dtype = split_heads(self.query(x), self.heads), self.query.kernel.dtype
        scores = matmul(queries * queries.shape[-1] ** -0.5, memory.keys.mT, dtype)
        weights = (
            jax.nn.softmax(scores) if visible is None else masked_softmax(scores, visible[:, None])
        )
        return self.merge(join_heads(matmul(weights, memory.values, dtype)))


class PreNormLayer(nnx.Module):
    def __init__(self, settings: StackSettings):
        self.attention = Attention(settings.width, settings.heads)
        self.feed_forward = FeedForward(settings.width, settings.hidden, settings.activation)
        self.attention_norm = Norm(settings.width, settings.epsilon)
        self.feed_forward_norm = Norm(settings.width, settings.epsilon)

    def __call__(self, x: States) -> States:
        normed = self.attention_norm(x)
        x += self.attention(normed, self.attention.memory(normed))
        return x + self.feed_forward(self.feed_forward_norm(x))


class RegionAttention(nnx.Module):
    """Attention from a few tokens to hundreds of regions, which are never projected.

    q . (Wk x) is (Wk' q) . x, and the weighted sum of Wv x is Wv times that of x. So the key and
    value matrices meet the tokens instead, at a quarter of the cost for a question and 577 patches.
    A key's bias adds the same to all scores, and is left out.
    """

    def __init__(self, width: int, heads: int, rank: int = 0):
        self.heads = heads
        self.query, self.merge = Dense(width, width, rank), Dense(width, width, rank)
        self.key_kernel = blank(heads, width // heads, width)
        self.value_kernel = blank(heads, width, width // heads)
        self.value_bias = blank(width)

    def __call__(
        self, x: States, regions: Float[Array, "B N D"]
    ) -> tuple[States, Float[Array, "B T H N"]]:
        """Also returns where each token looked."""
        (examples, tokens, _), dtype = x.shape, self.key_kernel.dtype

        def by_head(rows: Array, kernel: Array) -> Float[Array, "B T*H _"]:
            rows = rows.reshape(examples * tokens, self.heads, -1).swapaxes(0, 1)
            products = matmul(rows, kernel, dtype).swapaxes(0, 1)
            return products.reshape(examples, tokens * self.heads, -1)

        queries = by_head(self.query(x) * self.key_kernel.shape[1] ** -0.5, self.key_kernel[...])
        weights = jax.nn.softmax(matmul(queries, regions.mT, dtype))
        found = by_head(matmul(weights, regions, dtype), self.value_kernel[...]).reshape(x.shape)
        merged = self.merge(found + self.value_bias[...])
        return merged, weights.reshape(examples, tokens, self.heads, -1)
