"""What the loop needs to know of a learning problem."""

import abc
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from flax import nnx
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from universal_vqa.layers.mode import Mode
from universal_vqa.layers.paths import Arrays
from universal_vqa.training.mesh import Mesh
from universal_vqa.training.weights import Weights


class Task(abc.ABC):
    steps_per_epoch: int
    unit = "questions"  # what a batch holds
    constants: Any = None  # arrays that sit whole on every device, such as resident features
    metrics: tuple[str, ...] = ("loss",)  # the keys that `measure` returns
    # JSON that checkpoints carry. `data` maps the names of the inputs to their fingerprints.
    card: dict[str, Any]

    def __init__(self, config: ConfigDict, root: Path, mesh: Mesh):
        """A subclass reads its data from `root`, then sets the attributes above."""
        self.config, self.root, self.mesh = config, root, mesh

    @abc.abstractmethod
    def create_model(self, rngs: nnx.Rngs) -> nnx.Module: ...

    @abc.abstractmethod
    def batch(self, step: int, share: slice) -> Any:
        """Those rows of a step's batch, as NumPy arrays. It must follow from the seed and the step
        alone. Threads call it ahead of time."""

    @abc.abstractmethod
    def measure(
        self, model: Any, constants: Any, batch: Any, mode: Mode
    ) -> Mapping[str, Float[Array, " B"]]:
        """Each example's `loss` and other metrics, on one device's share. It is traced."""

    @abc.abstractmethod
    def validate(self, weights: Weights) -> float | None:
        """A score on held-out training data, higher being better; None if there is no such data."""

    def pretrained(self, params: Arrays, stats: Arrays) -> Mapping[str, jax.typing.ArrayLike]:
        """Arrays to put in the place of freshly initialised ones, when a run starts."""
        return {}

    def finish(self, workdir: Path) -> None:  # noqa: B027
        """Reports on the finished run. It is called again if the command is."""
