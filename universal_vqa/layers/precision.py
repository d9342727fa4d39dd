"""Number formats. Weights are float32, and a layer computes in the type of its input."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from universal_vqa.errors import choose


def upcast(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """To float32, unless it is wider already."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def choose_precision(precision: str) -> str:
    """The name of the type that products have on this machine, for a config's `precision`."""
    automatic = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    types = {"auto": automatic, "float32": "float32", "bfloat16": "bfloat16"}
    return choose(types, precision, "precision")
