"""Several processes that share one job."""

import contextlib
import os
import re
import socket
import zlib
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from universal_vqa.errors import UserError

CGROUPS = Path("/sys/fs/cgroup")


def initialize() -> None:
    """UVQA_DISTRIBUTED is `auto` on a TPU slice or under Slurm, else HOST:PORT,PROCESSES,INDEX."""
    setting = os.environ.get("UVQA_DISTRIBUTED")
    if not setting or jax.distributed.is_initialized():
        return
    # It would swallow SIGTERM outside the training loop, which has a handler of its own.
    jax.config.update("jax_enable_preemption_service", False)
    if setting == "auto":
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise UserError(
                f"UVQA_DISTRIBUTED is auto, but JAX found no cluster: {error} "
                "Unset it, or set it to HOST:PORT,PROCESSES,INDEX."
            ) from error
        return
    match = re.fullmatch(r"(.+:\d+),(\d+),(\d+)", setting)
    if not match or int(match[3]) >= int(match[2]):
        raise UserError(
            "UVQA_DISTRIBUTED must be auto or HOST:PORT,PROCESSES,INDEX, with INDEX from 0, "
            f"not {setting!r}."
        )
    jax.distributed.initialize(
        match[1], int(match[2]), int(match[3]), cluster_detection_method="deactivate"
    )


def is_first_process() -> bool:
    return jax.process_index() == 0


@contextlib.contextmanager
def first_process_first() -> Iterator[None]:
    """The other processes run the block once the first has finished it."""
    if not is_first_process():
        multihost_utils.sync_global_devices("first process first")
    yield
    if is_first_process() and jax.process_count() > 1:
        multihost_utils.sync_global_devices("first process first")


def gather(*values: int) -> np.ndarray:
    """Every process's values, one row each. All must call it."""
    mine = np.array(values, np.int32)
    return mine[None] if jax.process_count() == 1 else multihost_utils.process_allgather(mine)


def host_memory() -> int:
    """This process's share of its machine, or of what a container or Slurm allows there."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    groups = Path("/proc/self/cgroup")
    for line in groups.read_text().splitlines() if groups.exists() else ():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            files = (
                CGROUPS / folder / "memory.max",
                CGROUPS / "memory" / folder / "memory.limit_in_bytes",
            )
            texts = (file.read_text().strip() for file in files if file.exists())
            limits += [int(text) for text in texts if text.isdigit()]
    host = zlib.crc32(socket.gethostname().encode()) >> 1
    return min(limits) // int((gather(host) == host).sum())
