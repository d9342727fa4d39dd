"""Process-wide set-up, before JAX first touches a device."""

import contextlib
import ctypes
import os
import platform
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import jax
import platformdirs
from jax.experimental import multihost_utils

from universal_vqa.errors import UserError
from universal_vqa.training import orbax_noise

CACHE_BYTES = 2 << 30
INT_MAX = 2**31 - 1
# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -3, -4, -8


def start() -> None:
    """Joins the other processes of a distributed job, and turns on the compilation cache."""
    # Before JAX starts its threads, since one with an arena of its own ignores `keep_freed_memory`.
    _tune_malloc(M_ARENA_MAX, 1)
    _join_processes()
    if not jax.config.values["jax_compilation_cache_dir"]:
        cache = platformdirs.user_cache_path("universal_vqa") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    orbax_noise.silence()
    if not is_first_process():
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115


def keep_freed_memory() -> None:
    """On a CPU every step allocates its buffers anew. glibc would return them to the system each
    time, and touching fresh pages can cost as much as the arithmetic."""
    if jax.default_backend() != "cpu" or not _tune_malloc(M_TRIM_THRESHOLD, -1):
        return
    # The heap settles at up to four copies of a step's buffers, so the very largest are returned.
    largest = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8
    if not _tune_malloc(M_MMAP_THRESHOLD, min(largest, INT_MAX)):  # refused before glibc 2.35
        _tune_malloc(M_MMAP_MAX, 0)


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


def _tune_malloc(setting: int, value: int) -> bool:
    return platform.libc_ver()[0] == "glibc" and ctypes.CDLL(None).mallopt(setting, value) == 1


def _join_processes() -> None:
    """UVQA_DISTRIBUTED is `auto` on a TPU slice or under Slurm, else HOST:PORT,PROCESSES,INDEX."""
    setting = os.environ.get("UVQA_DISTRIBUTED")
    if not setting or jax.distributed.is_initialized():
        return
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
