"""The data-parallel mesh. One device is the mesh of size 1.

Programs are written for the whole batch, and XLA divides them. So a batch norm or a dropout from
any library computes the same on any number of devices.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grain
import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Int

from universal_vqa.errors import UserError
from universal_vqa.layers import kernels

AXIS = "data"
MAX_READERS = 16
COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {"xla_cpu_prefer_vector_width": 512},  # where the processor has such vectors
    # XLA's own Triton products take several times as long to compile as cuBLAS's, and for some
    # shapes fail to without a card to tune on.
    "gpu": {"xla_gpu_enable_triton_gemm": False},
}

Reader = Callable[[Int[np.ndarray, " B"]], Any]
Pass = Callable[[Any, Reader, int], Any]


class Mesh:
    def __init__(self, devices: Sequence[jax.Device] = ()):
        devices = sorted(devices or jax.devices(), key=lambda device: device.process_index)
        self.mesh, self.size = jax.sharding.Mesh(np.array(devices), (AXIS,)), len(devices)
        self.platform = devices[0].platform
        self.replicated = NamedSharding(self.mesh, PartitionSpec())
        self.sharded = NamedSharding(self.mesh, PartitionSpec(AXIS))

    def local_rows(self, batch_size: int, microbatches: int = 1) -> slice:
        """The rows of a batch that this process's devices take."""
        if batch_size % (unit := self.size * microbatches):
            pieces = f" in {microbatches} microbatches" if microbatches > 1 else ""
            raise UserError(
                f"A batch of {batch_size} does not divide among {self.size} devices{pieces}. Use a "
                f"multiple of {unit}, such as --config.batch_size={-(-batch_size // unit) * unit}."
            )
        rows = batch_size // jax.process_count()
        return slice(rows * jax.process_index(), rows * (jax.process_index() + 1))

    def replicate(self, tree: Any) -> Any:
        """Copies arrays that every process holds to every device."""
        return jax.tree.map(lambda x: _place(self.replicated, np.asarray(x)), tree)

    def shapes(self, tree: Any) -> Any:
        """Descriptions of such copies, for a checkpoint to fill."""
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=self.replicated), tree
        )

    def prefetch(self, batches: grain.MapDataset) -> Iterator[Any]:
        """This process's rows of each batch, read and sent to the devices by background threads."""
        placed = batches.map(lambda batch: jax.tree.map(lambda x: _place(self.sharded, x), batch))
        # Accelerators take batches faster than a few reads from a network disk can bring them.
        threads = 2 if self.platform == "cpu" else min(4 * jax.local_device_count(), MAX_READERS)
        # Grain's default reads 500 batches ahead, which is gigabytes of region features.
        return iter(placed.to_iter_dataset(grain.ReadOptions(threads, threads + 2)))

    def jit(self, function: Callable[..., Any], **options: Any) -> Any:
        """Compiles a function whose results every device gets whole, unless told otherwise."""
        traced = kernels.tracing_for(self.mesh)(function)
        options = {"out_shardings": self.replicated} | options
        return jax.jit(traced, compiler_options=COMPILER_OPTIONS.get(self.platform), **options)

    def one_pass(self, function: Callable[[Any, Any], Any], batch_size: int) -> Pass:
        """Turns `function(constants, batch)` into `run(constants, read, count)`, which gives every
        process the results of `count` examples, each once. `read` makes a batch from indices."""
        size = -(-batch_size // self.size) * self.size
        rows, compiled = np.arange(size)[self.local_rows(size)], self.jit(function)

        def run(constants: Any, read: Reader, count: int) -> Any:
            # The last batch is filled with copies, whose results are dropped.
            starts = grain.MapDataset.range(0, count, size)
            batches = starts.map(lambda start: read(np.minimum(start + rows, count - 1)))
            results = jax.device_get([compiled(constants, b) for b in self.prefetch(batches)])
            return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)

        return run


_place = jax.make_array_from_process_local_data
