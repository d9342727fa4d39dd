"""Dropout that costs a fraction of `nnx.Dropout`, and is switched on and off in the same way."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, UInt32

GOLDEN_RATIO = np.uint32(0x9E3779B9)


class Dropout(nnx.Module):
    """Its bits come from an integer hash, which fuses into the neighbouring arithmetic.

    Its stream holds one key, or one for each example. The training step gives it the second kind,
    so that an example's mask does not depend on how a batch is divided.
    """

    def __init__(self, rate: float, *, rngs: nnx.Rngs):
        self.rate, self.deterministic = rate, False
        self.rngs = rngs.dropout.fork()

    @property
    def active(self) -> bool:
        return self.rate > 0 and not self.deterministic

    def __call__(self, x: Float[Array, "B ..."]) -> Float[Array, "B ..."]:
        if not self.active:
            return x
        places = jnp.arange(math.prod(x.shape[1:]), dtype=jnp.uint32) * GOLDEN_RATIO
        bits = _scramble(self._next_seeds(len(x))[:, None] ^ places).reshape(x.shape)
        return jnp.where(bits >= np.uint32(self.rate * 2**32), x * (1 / (1 - self.rate)), 0)

    def _next_seeds(self, examples: int) -> UInt32[Array, " B"]:
        words, count = jax.random.key_data(self.rngs.key[...]), self.rngs.count[...]
        self.rngs.count[...] = count + 1
        seeds = words[..., 0] + _scramble(words[..., 1] + count * GOLDEN_RATIO)
        return _scramble(seeds if seeds.ndim else seeds + jnp.arange(examples, dtype=jnp.uint32))


def _scramble(x: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """MurmurHash3's finaliser: every input bit reaches every output bit."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
