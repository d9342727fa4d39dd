"""BERT's layer: self-attention, then a feed-forward block, each followed by layer norm."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.layers.attention import masked_softmax
from universal_vqa.layers.linear import Linear
from universal_vqa.layers.mode import Mode

States = Float[Array, "B L D"]
Mask = Bool[Array, "B L"]

WEIGHT_PRODUCTS = jax.checkpoint_policies.dots_with_no_batch_dims_saveable


class NormalLinear(Linear):
    """Initialised as in BERT."""

    def __init__(self, inputs: int, outputs: int, *, spread: float, rngs: nnx.Rngs):
        self.kernels = nnx.List([normal(rngs, (inputs, outputs), spread)])
        self.bias = nnx.Param(jnp.zeros(outputs, jnp.float32))


def normal(rngs: nnx.Rngs, shape: Sequence[int], spread: float) -> nnx.Param:
    return nnx.Param(spread * jax.random.normal(rngs.params(), shape, jnp.float32))


def gelu(x: Float[Array, "..."]) -> Float[Array, "..."]:
    return jax.nn.gelu(x, approximate=False)


class LayerNorm(nnx.Module):
    """Computed in float32, and returned in the type of its input."""

    def __init__(self, width: int, *, rngs: nnx.Rngs):
        self.norm = nnx.LayerNorm(width, epsilon=1e-12, use_fast_variance=False, rngs=rngs)

    def __call__(self, x: Float[Array, "... D"]) -> Float[Array, "... D"]:
        return self.norm(x).astype(x.dtype)


class TransformerLayer(nnx.Module):
    def __init__(self, width: int, heads: int, dropout: float, *, spread: float, rngs: nnx.Rngs):
        self.heads, self.dropout = heads, dropout
        self.query, self.key, self.value, self.merge = (
            NormalLinear(width, width, spread=spread, rngs=rngs) for _ in range(4)
        )
        self.expand = NormalLinear(width, 4 * width, spread=spread, rngs=rngs)
        self.contract = NormalLinear(4 * width, width, spread=spread, rngs=rngs)
        self.attention_norm, self.output_norm = (LayerNorm(width, rngs=rngs) for _ in range(2))

    def __call__(
        self, x: Float[Array, "B S D"], context: States, mask: Mask, mode: Mode
    ) -> tuple[Float[Array, "B S D"], Float[Array, "B H S L"]]:
        """The next states of `x`, which is all or some of `context`, and where they looked."""
        q, k, v = (
            part.reshape(*part.shape[:2], self.heads, -1)
            for part in (self.query(x), self.key(context), self.value(context))
        )
        # Dropping a head's value drops its attention weight for all queries at once, so the
        # weights never have to leave the fused product.
        v *= mode.dropout(jnp.ones_like(v[..., :1]), self.dropout)
        mixed = jax.nn.dot_product_attention(q, k, v, mask=mask[:, None, None])
        x = self.attention_norm(x + mode.dropout(self.merge(mixed.reshape(x.shape)), self.dropout))
        x = self.output_norm(x + mode.dropout(self.contract(gelu(self.expand(x))), self.dropout))

        scores = jnp.einsum("bshd,blhd->bhsl", q, k) * q.shape[-1] ** -0.5  # only for those who ask
        return x, masked_softmax(scores, mask[:, None, None])

    def repeat(
        self, times: int, x: States, mask: Mask, slots: Int[Array, "B S"], mode: Mode
    ) -> tuple[Float[Array, "B S D"], Float[Array, "B H S L"]]:
        """The layer applied `times` over. The last time, only `slots` are computed."""

        # The backward pass keeps only the products with weights. The rest is cheap to repeat, and
        # would take three times their memory.
        @functools.partial(jax.checkpoint, policy=WEIGHT_PRODUCTS, prevent_cse=False)
        def once(x: States, depth: Int[Array, ""]) -> tuple[States, None]:
            seeds = None if mode.seeds is None else mode.seeds ^ depth * jnp.uint32(0x9E3779B9)
            return self(x, x, mask, dataclasses.replace(mode, seeds=seeds))[0], None

        x, _ = jax.lax.scan(once, x, jnp.arange(1, times, dtype=jnp.uint32))
        return self(jnp.take_along_axis(x, slots[..., None], 1), x, mask, mode)
