"""Forms of a computation that suit one back end, each equal to a plain form that stands beside it.

`backend()` is the one switch. `UVQA_KERNELS=plain` turns them all off, which forward-mode
differentiation (`jax.jvp`, `jax.jacfwd`) needs. All is decided while a function is traced.
"""

import contextlib
import contextvars
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax.sharding import Mesh, PartitionSpec

_mesh = contextvars.ContextVar[Mesh | None]("mesh", default=None)


@contextlib.contextmanager
def tracing_for(mesh: Mesh) -> Iterator[None]:
    """Says which devices share the batch. Outside it, the first local one is assumed."""
    token = _mesh.set(mesh)
    try:
        yield
    finally:
        _mesh.reset(token)


def device() -> jax.Device:
    mesh = _mesh.get()
    return jax.local_devices()[0] if mesh is None else mesh.devices.flat[0]


def backend() -> str:
    """Whose forms are used: cpu, gpu, tpu or plain."""
    return os.environ.get("UVQA_KERNELS") or device().platform


def is_accelerator() -> bool:
    """Or is taken for one, to test its forms."""
    return backend() in ("gpu", "tpu") or device().platform != "cpu"


def compute_capability() -> float:
    """Of an NVIDIA card, such as 9.0 for an H100; otherwise 0."""
    capability = getattr(device(), "compute_capability", "")  # AMD's are like gfx942
    return float(capability) if capability[:1].isdigit() else 0.0


def shards() -> int:
    mesh = _mesh.get()
    return 1 if mesh is None else mesh.size


def on_each_shard(function: Callable[..., Any], *whole: Any) -> Callable[..., Any]:
    """Runs `function(*whole, *arrays)` on each device's rows of the arrays, since XLA cannot divide
    a kernel."""
    if (mesh := _mesh.get()) is None or mesh.size == 1:
        return functools.partial(function, *whole)
    rows = PartitionSpec(mesh.axis_names)

    @jax.shard_map(mesh=mesh, in_specs=(PartitionSpec(), rows), out_specs=rows, check_vma=False)
    def divided(whole: tuple, arrays: tuple) -> Any:
        return function(*whole, *arrays)

    return lambda *arrays: divided(whole, arrays)
