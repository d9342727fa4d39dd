"""What a recurrence needs to know of its cell."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from universal_vqa.layers.precision import upcast

Gates = Sequence[Float[Array, "B H"]]
State = tuple[Float[Array, "B H"], ...]  # the hidden state first, then any memory


class Cell(NamedTuple):
    # From the input's term of each gate, the hidden state's term and the state, to the next one.
    update: Callable[[Gates, Gates, State], State]
    gates: int
    state_parts: int

    def step(
        self, from_input: Gates, from_state: Gates, state: State, keep: Bool[Array, " B"]
    ) -> State:
        """In float32. A row that is not kept stays as it was."""
        new = self.update([*map(upcast, from_input)], [*map(upcast, from_state)], state)
        return tuple(jnp.where(keep[:, None], a, b) for a, b in zip(new, state, strict=True))
