"""Several layers of one shape, each on an input of its own."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from universal_vqa.layers.kernels import backend


def apply_each(
    layers: Sequence[Any], inputs: Sequence[Float[Array, "B ... D"]]
) -> list[Float[Array, "B ... H"]]:
    """Each layer on its input. An accelerator does them all in one batched product."""
    if backend() in ("cpu", "plain"):
        return [layer(x) for layer, x in zip(layers, inputs, strict=True)]
    stacked = jax.tree.map(lambda *arrays: jnp.stack(arrays), *layers)
    return list(jnp.unstack(jax.vmap(lambda layer, x: layer(x))(stacked, jnp.stack(inputs))))
