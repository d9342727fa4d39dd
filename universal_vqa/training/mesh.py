"""The data-parallel mesh. One device is the mesh of size 1."""

from collections.abc import Callable, Iterator
from typing import Any

import grain
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import DTypeLike
from jaxtyping import Int

from universal_vqa.errors import UserError, choose

AXIS = "data"
WHOLE, DIVIDED = PartitionSpec(), PartitionSpec(AXIS)
# Grain's default reads 500 batches ahead, which is gigabytes of region features.
READ_AHEAD = grain.ReadOptions(num_threads=2, prefetch_buffer_size=4)

Reader = Callable[[Int[np.ndarray, " B"]], Any]
Pass = Callable[[Any, Reader, int], Any]


class Mesh:
    def __init__(self) -> None:
        devices = sorted(jax.devices(), key=lambda device: device.process_index)
        self.mesh, self.size = jax.sharding.Mesh(np.array(devices), (AXIS,)), len(devices)
        self.whole = NamedSharding(self.mesh, WHOLE)
        self.divided = NamedSharding(self.mesh, DIVIDED)

    def share(self, batch_size: int, pieces: int = 1) -> slice:
        """The rows of a batch that this process's devices take, each in `pieces`."""
        unit = self.size * pieces
        if batch_size % unit:
            raise UserError(
                f"A batch of {batch_size} does not divide among {self.size} devices"
                f"{f' in {pieces} microbatches' * (pieces > 1)}. Use a multiple of {unit}, such "
                f"as --config.batch_size={-(-batch_size // unit) * unit}."
            )
        rows = batch_size // jax.process_count()
        return slice(rows * jax.process_index(), rows * (jax.process_index() + 1))

    def replicate(self, tree: Any) -> Any:
        """Copies arrays that every process holds to every device."""
        return jax.tree.map(lambda x: self._place(self.whole, np.asarray(x)), tree)

    def shapes(self, tree: Any) -> Any:
        """Descriptions of such copies, for a checkpoint to fill."""
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=self.whole), tree
        )

    def feed(self, read: Callable[[int], Any], steps: range) -> Iterator[Any]:
        """`read(step)` for each step, made and sent to the devices by background threads."""

        def fetch(step: int) -> Any:
            return jax.tree.map(lambda x: self._place(self.divided, x), read(step))

        return iter(grain.MapDataset.source(steps).map(fetch).to_iter_dataset(READ_AHEAD))

    def map(self, function: Callable[..., Any], *specs: PartitionSpec, out: PartitionSpec) -> Any:
        # Unchecked, every sum over devices is written where it happens, and a scan needs no casts.
        return jax.shard_map(
            function, mesh=self.mesh, in_specs=specs, out_specs=out, check_vma=False
        )

    def one_pass(self, function: Callable[[Any, Any], Any], batch_size: int) -> Pass:
        """Turns `function(constants, batch)` into `run(constants, read, count)`, which gives every
        process the results of `count` examples, each once. `read` makes a batch from indices."""
        size = -(-batch_size // self.size) * self.size
        rows = np.arange(size)[self.share(size)]
        mapped = self.map(function, WHOLE, DIVIDED, out=DIVIDED)
        compiled = jax.jit(mapped, out_shardings=self.whole)

        def run(constants: Any, read: Reader, count: int) -> Any:
            # The last batch is filled with copies, whose results are dropped.
            starts = range(0, count, size)
            batches = self.feed(lambda start: read(np.minimum(start + rows, count - 1)), starts)
            results = jax.device_get([compiled(constants, batch) for batch in batches])
            return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)

        return run

    _place = staticmethod(jax.make_array_from_process_local_data)


def compute_type(precision: str) -> DTypeLike:
    automatic = jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    types = {"auto": automatic, "float32": jnp.float32, "bfloat16": jnp.bfloat16}
    return choose(types, precision, "precision")
