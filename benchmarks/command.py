"""The time and peak memory of a `uvqa` command, as a process of its own."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak_mb: int
    printed: str


def measure(*arguments: object) -> Cost:
    command = [sys.executable, "-c", "from universal_vqa.cli import main; main()"]
    start = time.perf_counter()
    with subprocess.Popen([*command, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        printed = process.stdout.read().decode()  # type: ignore[union-attr]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"uvqa {arguments[0]} failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(round(time.perf_counter() - start, 2), round(peak / 1e6), printed)
