"""A module's arrays as plain dictionaries, which `jax.jit` passes cheaply and Orbax stores."""

import jax
from flax import nnx

Arrays = dict[str, jax.Array]  # by path, such as "classifier.bias"


def split(model: nnx.Module) -> tuple[Arrays, Arrays]:
    """Its parameters, and all the rest."""
    params, stats = (
        {".".join(map(str, path)): leaf.get_value() for path, leaf in nnx.to_flat_state(state)}
        for state in nnx.state(model, nnx.Param, ...)
    )
    return params, stats
