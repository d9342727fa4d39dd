"""SigLIP's text tower (Zhai et al. 2023)."""

import dataclasses

from flax import nnx
from jaxtyping import Array, Float

from universal_vqa.layers.pretrained import Dense, Norm, PreNormLayer, StackSettings, blank


@dataclasses.dataclass(frozen=True)
class TextSettings(StackSettings):
    positions: int
    outputs: int


class TextTower(nnx.Module):
    def __init__(self, settings: TextSettings):
        self.positions = blank(settings.positions, settings.width)
        self.layers = nnx.List(PreNormLayer(settings) for _ in range(settings.layers))
        self.norm = Norm(settings.width, settings.epsilon)
        self.head = Dense(settings.width, settings.outputs)

    def __call__(self, words: Float[Array, "B T D"]) -> Float[Array, "B D"]:
        x = words + self.positions[...]
        for layer in self.layers:
            x = layer(x)
        return self.head(self.norm(x[:, -1:]))[:, 0]
