"""What a command changes in its own process. The library changes none of it."""

import contextlib
import ctypes
import functools
import importlib.util
import logging
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

CACHE_BYTES = 2 << 30
INT_MAX = 2**31 - 1
# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -3, -4, -8
HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")
ASK_FOR_HUGE_PAGES = "glibc.malloc.hugetlb=1"
KEEP_TO_ONE_CORE = "--xla_cpu_multi_thread_eigen=false"
LARGE_BLOCK = 64 << 20
LOGGERS = [logging.getLogger(name) for name in ("universal_vqa", "data_prep")]


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        tqdm.write(self.format(record), stream)  # above any progress bar
        stream.flush()


@contextlib.contextmanager
def console() -> Iterator[None]:
    """Prints what the library logs."""
    handler, before = _Console(), [(logger.level, logger.propagate) for logger in LOGGERS]
    for logger in LOGGERS:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        yield
    finally:
        for logger, (level, propagate) in zip(LOGGERS, before, strict=True):
            logger.propagate = propagate
            logger.removeHandler(handler)
            logger.setLevel(level)


def restart_with_huge_pages() -> None:
    """Replaces this process by the same command, as glibc reads that setting only at the start."""
    if _huge_pages() == "madvise" and _has_only_a_cpu() and "GLIBC_TUNABLES" not in os.environ:
        os.execve(
            sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": ASK_FOR_HUGE_PAGES}
        )


def share_among_cores(pieces: int) -> None:
    """Makes cores into devices, which take equal shares of a batch of that many pieces. A narrow
    model's products are too small for cores to share one by one."""
    import jax

    is_ours_to_choose = {"JAX_NUM_CPU_DEVICES", "UVQA_DISTRIBUTED"}.isdisjoint(os.environ)
    cores = os.process_cpu_count() or 1
    devices = max(n for n in range(1, cores + 1) if pieces % n == 0)
    if devices > 1 and is_ours_to_choose and _has_only_a_cpu():
        with contextlib.suppress(RuntimeError):  # JAX has started, as in a notebook
            jax.config.update("jax_num_cpu_devices", devices)
            if devices == cores:  # spare ones can still help with wide features
                os.environ["XLA_FLAGS"] = f"{KEEP_TO_ONE_CORE} {os.environ.get('XLA_FLAGS', '')}"


def start_jax() -> None:
    """Joins the other processes of a distributed job, and turns on the compilation cache."""
    import jax

    from universal_vqa.parallel import distributed

    if _has_only_a_cpu():
        _keep_freed_memory()
    distributed.initialize()
    # Hosts share the work of tuning a program, so one that found it cached would hang the others.
    if jax.process_count() == 1 and not jax.config.values["jax_compilation_cache_dir"]:
        cache = platformdirs.user_cache_path("universal_vqa") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    _silence_orbax()
    if not distributed.is_first_process():
        for logger in LOGGERS:
            logger.setLevel(logging.WARNING)


def _has_only_a_cpu() -> bool:
    """Known without starting JAX."""
    has_plugin = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    return os.environ.get("JAX_PLATFORMS") == "cpu" or not has_plugin


def _huge_pages() -> str:
    """When Linux gives them: always, madvise or never."""
    return HUGE_PAGES.read_text().partition("[")[2].partition("]")[0] if HUGE_PAGES.exists() else ""


@functools.cache  # once, however many commands a notebook runs
def _keep_freed_memory() -> None:
    """On a CPU every step allocates its buffers anew. glibc would return them to the system each
    time, and touching fresh pages can cost as much as the arithmetic.

    A large block that is kept gets split, and the heap then grows to several times its size. So
    those are returned where huge pages make that cheap, and the very largest everywhere.
    """
    import jax

    jax.monitoring.register_event_duration_secs_listener(_return_compilers_memory)
    is_asked = ASK_FOR_HUGE_PAGES in os.environ.get("GLIBC_TUNABLES", "")
    is_cheap = _huge_pages() == "always" or (_huge_pages() == "madvise" and is_asked)
    # Before JAX starts its threads, since one with an arena of its own ignores the other settings.
    # Several devices need theirs, or they would spend their time waiting for its lock.
    if jax.config.values["jax_num_cpu_devices"] <= 1:
        _tune_malloc(M_ARENA_MAX, 1)
    _tune_malloc(M_TRIM_THRESHOLD, -1)
    if not _tune_malloc(M_MMAP_THRESHOLD, LARGE_BLOCK if is_cheap else INT_MAX):
        _tune_malloc(M_MMAP_MAX, 0)  # before glibc 2.35, which knows no threshold above 32 MB


def _return_compilers_memory(event: str, duration_secs: float, **_: str | int) -> None:
    """A large program leaves hundreds of megabytes, in pieces too small for a step to use."""
    if event.endswith("backend_compile_duration") and duration_secs > 1 and _has_glibc():
        ctypes.CDLL(None).malloc_trim(0)


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def _tune_malloc(setting: int, value: int) -> bool:
    return _has_glibc() and ctypes.CDLL(None).mallopt(setting, value) == 1


def _silence_orbax() -> None:
    """When one read or write fails, Orbax prints a traceback for each of the others that were under
    way, and then raises the error that we report."""

    def unless_abandoned(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(unraisable)

    for name in ("absl", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = unless_abandoned
