"""Number formats. Weights are float32, and a layer computes in the type of its input."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from universal_vqa.errors import choose
from universal_vqa.layers import kernels


def upcast(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """To float32, unless it is wider already."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def choose_precision(precision: str) -> str:
    """The name of the type that products have on this machine, for a config's `precision`."""
    # A card before Ampere has no bfloat16 arithmetic, and XLA refuses its attention.
    half = "float32" if 0 < kernels.compute_capability() < 8 else "bfloat16"
    automatic = "float32" if kernels.device().platform == "cpu" else half
    types = {"auto": automatic, "float32": "float32", "bfloat16": half}
    return choose(types, precision, "precision")
