"""Region features for the devices: copied whole to each, or streamed with every batch."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from universal_vqa.data.examples import Examples
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.vocabulary import Rows
from universal_vqa.errors import choose
from universal_vqa.parallel import distributed
from universal_vqa.parallel.mesh import Mesh

MEMORY_SHARE = 0.5  # of an accelerator's free memory, and of the host's, where the copy is made
HOST_BYTES = 1 << 30  # a CPU gains little from residence, so it keeps only small stores


class Questions(NamedTuple):
    """A batch as it travels to the devices."""

    rows: Rows
    streamed: Regions | None

    def regions(self, resident: Regions | None) -> Regions:
        """On the device."""
        return self.streamed or jax.tree.map(lambda whole: whole[self.rows.image], resident)


class Loader:
    def __init__(self, examples: Examples, mesh: Mesh, placement: str):
        self.examples = examples
        fits = distributed.gather(int(2 * np.prod(examples.region_shape) <= _room())).all()
        options = {"auto": fits, "resident": True, "streaming": False}
        self.resident: Regions | None = None
        if choose(options, placement, "placement of features"):
            self.resident = mesh.replicate(examples.regions(np.arange(examples.region_shape[0])))

    def read(self, chosen: Int[np.ndarray, " B"]) -> Questions:
        return self.load(self.examples.rows.take(chosen))

    def load(self, rows: Rows) -> Questions:
        return Questions(rows, None if self.resident else self.examples.regions(rows.image))


def _room() -> float:
    memory = jax.local_devices()[0].memory_stats()
    if not memory:
        return HOST_BYTES / jax.local_device_count()
    return MEMORY_SHARE * min(
        memory["bytes_limit"] - memory["bytes_in_use"], distributed.host_memory()
    )
