"""Multi-head attention over padded keys: cuDNN's fused kernel where the card has it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from universal_vqa.layers import kernels
from universal_vqa.layers.attention import masked_softmax

FUSED_WIDTHS = range(8, 129, 8)  # of a head


def is_fused(head_width: int, dtype: jnp.dtype) -> bool:
    """It also needs sequences of even length."""
    has_kernel = kernels.backend() == "gpu" and kernels.compute_capability() >= 8
    return has_kernel and dtype == jnp.bfloat16 and head_width in FUSED_WIDTHS


def attention(
    q: Float[Array, "B S H K"],
    k: Float[Array, "B L H K"],
    v: Float[Array, "B L H K"],
    mask: Bool[Array, "B L"],
) -> Float[Array, "B S H K"]:
    if not is_fused(q.shape[-1], q.dtype) or q.shape[1] % 2 or k.shape[1] % 2:
        q, k, v = (x.swapaxes(1, 2) for x in (q * q.shape[-1] ** -0.5, k, v))
        weights = masked_softmax(q @ k.mT, mask[:, None, None])
        return (weights.astype(v.dtype) @ v).swapaxes(1, 2)

    @kernels.on_each_shard
    def fused(q: Array, k: Array, v: Array, mask: Array) -> Array:
        mask = jnp.broadcast_to(mask[:, None, None], (len(q), 1, q.shape[1], k.shape[1]))
        return jax.nn.dot_product_attention(q, k, v, mask=mask, implementation="cudnn")

    return fused(q, k, v, mask)
