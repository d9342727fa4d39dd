"""What every answering model takes and returns."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.layers.mode import Mode


class Sizes(NamedTuple):
    """All that a model knows of its data."""

    words: int  # rows of the word table, padding included
    features: int  # per region
    answers: int


class Batch(NamedTuple):
    tokens: Int[Array, "B T"]  # padded on the right
    lengths: Int[Array, " B"]  # at least 1
    regions: Float[Array, "B N D"]
    boxes: Float[Array, "B N 4"]  # x1, y1, x2, y2 as fractions of the image
    region_mask: Bool[Array, "B N"]  # true for at least one region of each image

    @property
    def token_mask(self) -> Bool[Array, "B T"]:
        return jnp.arange(self.tokens.shape[1]) < self.lengths[:, None]


class Output(NamedTuple):
    logits: Float[Array, "B A"]
    # Attention maps and the like, batch first. Under `jit`, those that nobody reads cost nothing.
    internals: Mapping[str, Float[Array, "B ..."]]


Values = Mapping[str, Any]  # config values by dotted key


class Recipe(NamedTuple):
    """How a model is trained, as changes to `defaults.py`."""

    published: Values
    narrow: Values  # sizes for a CPU, on top of `recipes.NARROW`
    demo: Values = {}  # on top of those
    by_dataset: Mapping[str, Values] = {}  # on top of `published`
    ablations: Mapping[str, Values] = {}


class Model(nnx.Module):
    """Fine-tuning and word vectors look for two layers by name: `words` and `classifier`."""

    recipe: ClassVar[Recipe]
    Settings: ClassVar[type]  # a dataclass, whose defaults are the paper's

    def __init__(self, sizes: Sizes, settings: Any, *, rngs: nnx.Rngs):
        raise NotImplementedError

    def __call__(self, batch: Batch, mode: Mode) -> Output:
        raise NotImplementedError
