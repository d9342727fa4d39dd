"""What the loop needs to know of a learning problem."""

import abc
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxtyping import Array, Float
from ml_collections import ConfigDict

from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.data.sampler import Indices, Sampler, StepRandom
from universal_vqa.evaluation.results import Result
from universal_vqa.layers.precision import activation_type
from universal_vqa.layers.state import Arrays, ModelDef, Weights
from universal_vqa.parallel.mesh import Mesh


class Setup(NamedTuple):
    """What a task is made from."""

    config: ConfigDict  # its own copy, in which it writes the values that it decides
    root: Path  # the data folder
    mesh: Mesh
    explicit: Mapping[str, Any]  # the config's values that the user chose
    resumed: RunMetadata | None


class Task(abc.ABC):
    # A subclass reads its data, then sets these three.
    metadata: RunMetadata
    model_def: ModelDef
    sampler: Sampler

    unit = "questions"  # what a batch holds
    constants: Any = None  # arrays that sit whole on every device, such as resident features
    metrics: tuple[str, ...] = ("loss",)  # the keys that `loss_and_metrics` returns

    def __init__(self, setup: Setup):
        self.config, self.mesh = setup.config, setup.mesh
        self.dtype = activation_type(setup.config.runtime.precision)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.sampler.epoch_size * self.config.epoch_share / self.config.batch_size)

    @abc.abstractmethod
    def collate(self, rows: Indices, rng: StepRandom) -> Any:
        """Those examples as NumPy arrays. Threads call it ahead of time."""

    @abc.abstractmethod
    def loss_and_metrics(
        self, model: Any, constants: Any, batch: Any
    ) -> Mapping[str, Float[Array, " B"]]:
        """Each example's `loss` and other metrics. It is traced."""

    @abc.abstractmethod
    def validate(self, weights: Weights) -> float | None:
        """A score on held-out training data, higher being better; None if there is no such data."""

    def pretrained(self, fresh: Arrays) -> Arrays:
        """Arrays to put in the place of freshly initialised ones, when a run starts."""
        return {}

    def finish(self, workdir: Path) -> list[Result]:
        """Reports on the finished run. It is called again if the command is."""
        return []
