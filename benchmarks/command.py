"""The time and peak memory of a command, as a process of its own."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock


class Cost(NamedTuple):
    seconds: float
    peak_mb: int
    printed: str


def measure(*arguments: object) -> Cost:
    """Of `uvqa` with those arguments."""
    return measure_python("-m", "universal_vqa", *arguments)


def measure_python(*arguments: object) -> Cost:
    return measure_program([sys.executable, *map(str, arguments)])


def measure_program(command: list[str]) -> Cost:
    """Linux starts a child's peak at its parent's, so a small process stands in between."""
    launcher = subprocess.run([sys.executable, __file__, *command], stdout=subprocess.PIPE)
    if launcher.returncode:
        raise subprocess.CalledProcessError(launcher.returncode, command)
    return Cost(*json.loads(launcher.stdout))


def cold_and_warm(run: Callable[[], Cost]) -> dict[str, float]:
    """With an empty compilation cache, and again with what that left in it."""
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, JAX_COMPILATION_CACHE_DIR=cache),
    ):
        cold, warm = run(), run()
    return {"cold_s": cold.seconds, "warm_s": warm.seconds, "peak_mb": warm.peak_mb}


def peak_mb(usage: resource.struct_rusage) -> int:
    return round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def device_kind() -> str:
    """A process holds its accelerator until it ends, so another one looks."""
    return measure_python("-c", "import jax; print(jax.devices()[0].device_kind)").printed.strip()


if __name__ == "__main__":
    start = time.perf_counter()
    child = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True)
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(json.dumps(Cost(round(seconds, 2), peak_mb(usage), child.stdout)))
    sys.exit(child.returncode)
