"""How one forward pass runs: training or not, in which precision, and with which noise."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt32


@dataclasses.dataclass
class Mode:
    training: bool = False  # batch norm uses and records the batch's statistics
    dtype: DTypeLike = jnp.float32  # of matrix products
    seeds: UInt32[Array, " B"] | None = None  # one per example; None turns dropout off
    mesh_axis: str | None = None  # over which the batch is divided
    _draws: int = 0

    def total(self, values: Any) -> Any:
        """Sums over the devices that share the batch."""
        # XLA would copy the values even on a mesh of one device.
        is_shared = self.mesh_axis and jax.lax.axis_size(self.mesh_axis) > 1
        return jax.lax.psum(values, self.mesh_axis) if is_shared else values

    def dropout(self, x: Float[Array, "B ..."], rate: float) -> Float[Array, "B ..."]:
        """Inverted dropout, with a fresh mask at each call.

        An example's mask depends on its own seed alone, so it is the same on any device. The
        bits come from an integer hash, which fuses into the neighbouring arithmetic and costs a
        fraction of Threefry.
        """
        if self.seeds is None or rate == 0:
            return x
        self._draws += 1
        streams = _scramble(self.seeds + _scramble(jnp.uint32(self._draws)))
        places = jnp.arange(math.prod(x.shape[1:]), dtype=jnp.uint32) * jnp.uint32(0x9E3779B9)
        bits = _scramble(streams[:, None] ^ places).reshape(x.shape)
        return jnp.where(bits >= jnp.uint32(rate * 2**32), x * (1 / (1 - rate)), 0)


def _scramble(x: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """MurmurHash3's finaliser: every input bit reaches every output bit."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def widen(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """To float32, unless it is wider already."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))
