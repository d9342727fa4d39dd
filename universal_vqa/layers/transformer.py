"""BERT's layer: self-attention, then a feed-forward block, each followed by layer norm."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.layers.attention import masked_softmax
from universal_vqa.layers.dropout import Dropout
from universal_vqa.layers.kernels.attention import attention, is_fused
from universal_vqa.layers.linear import Linear
from universal_vqa.layers.precision import upcast

States = Float[Array, "B L D"]
Mask = Bool[Array, "B L"]

FEW_STATES = 1 << 20  # up to which, as with fused attention, all can be kept for the backward pass
WEIGHT_PRODUCTS = jax.checkpoint_policies.dots_with_no_batch_dims_saveable


class NormalLinear(Linear):
    """Initialised as in BERT."""

    def __init__(self, inputs: int, outputs: int, *, init_std: float, rngs: nnx.Rngs):
        self.kernels = nnx.List([normal(rngs, (inputs, outputs), init_std)])
        self.bias = nnx.Param(jnp.zeros(outputs, jnp.float32))


def normal(rngs: nnx.Rngs, shape: Sequence[int], init_std: float) -> nnx.Param:
    return nnx.Param(init_std * jax.random.normal(rngs.params(), shape, jnp.float32))


def gelu(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """The exact one. JAX's own takes erfc, which costs several passes where erf takes one."""
    wide = upcast(x)
    return (wide * (1 + jax.lax.erf(wide * 2**-0.5)) / 2).astype(x.dtype)


class LayerNorm(nnx.Module):
    """Computed in float32, and returned in the type of its input."""

    def __init__(self, width: int, *, rngs: nnx.Rngs):
        self.norm = nnx.LayerNorm(width, epsilon=1e-12, use_fast_variance=False, rngs=rngs)

    def __call__(self, x: Float[Array, "... D"]) -> Float[Array, "... D"]:
        return self.norm(x).astype(x.dtype)


class TransformerLayer(nnx.Module):
    def __init__(self, width: int, heads: int, dropout: float, *, init_std: float, rngs: nnx.Rngs):
        self.heads, self.dropout = heads, Dropout(dropout, rngs=rngs)
        self.query, self.key, self.value, self.merge = (
            NormalLinear(width, width, init_std=init_std, rngs=rngs) for _ in range(4)
        )
        self.expand = NormalLinear(width, 4 * width, init_std=init_std, rngs=rngs)
        self.contract = NormalLinear(4 * width, width, init_std=init_std, rngs=rngs)
        self.attention_norm, self.output_norm = (LayerNorm(width, rngs=rngs) for _ in range(2))

    def __call__(
        self, x: Float[Array, "B S D"], context: States, mask: Mask
    ) -> tuple[Float[Array, "B S D"], Float[Array, "B H S L"]]:
        """The next states of `x`, which is all or some of `context`, and where they looked."""
        q, k, v = (
            part.reshape(*part.shape[:2], self.heads, -1)
            for part in (self.query(x), self.key(context), self.value(context))
        )
        # Dropping a head's value drops its attention weight for all queries at once, so the
        # weights never have to leave the fused product.
        v *= self.dropout(jnp.ones_like(v[..., :1]))
        mixed = attention(q, k, v, mask)
        x = self.attention_norm(x + self.dropout(self.merge(mixed.reshape(x.shape))))
        x = self.output_norm(x + self.dropout(self.contract(gelu(self.expand(x)))))

        scores = jnp.einsum("bshd,blhd->bhsl", q, k) * q.shape[-1] ** -0.5  # only for those who ask
        return x, masked_softmax(scores, mask[:, None, None])

    def repeat(
        self, times: int, x: States, mask: Mask, slots: Int[Array, "B S"]
    ) -> tuple[Float[Array, "B S D"], Float[Array, "B H S L"]]:
        """The layer applied `times` over. The last time, only `slots` are computed."""
        if is_fused(x.shape[2] // self.heads, x.dtype):
            odd = [(0, 0), (0, x.shape[1] % 2)]
            padded, real = jnp.pad(x, [*odd, (0, 0)]), jnp.pad(mask, odd)
            x = self._unrolled(times - 1, padded, real)[:, : x.shape[1]]
        elif x.size <= FEW_STATES:
            x = self._unrolled(times - 1, x, mask)
        else:
            x = self._recomputed(times - 1, x, mask)
        return self(jnp.take_along_axis(x, slots[..., None], 1), x, mask)

    def _unrolled(self, times: int, x: States, mask: Mask) -> States:
        for _ in range(times):
            x = self(x, x, mask)[0]
        return x

    def _recomputed(self, times: int, x: States, mask: Mask) -> States:
        graph, counts, *rest = nnx.split(self, nnx.RngCount, ...)

        # The backward pass keeps only the products with weights. The rest is cheap to repeat, and
        # would take three times their memory.
        @functools.partial(jax.checkpoint, policy=WEIGHT_PRODUCTS, prevent_cse=False)
        def once(carry: tuple[States, nnx.State], _: None) -> tuple[tuple[States, nnx.State], None]:
            x, counts = carry
            layer = nnx.merge(graph, counts, *rest, copy=True)
            return (layer(x, x, mask)[0], nnx.state(layer, nnx.RngCount)), None

        (x, counts), _ = jax.lax.scan(once, (x, counts), length=times)
        nnx.update(self, counts)
        return x
