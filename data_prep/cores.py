"""How many processes are worth starting."""

import os


def usable_cores() -> int:
    """A job on a cluster may use far fewer than its machine has."""
    has_affinity = hasattr(os, "sched_getaffinity")  # macOS and Windows do not
    return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
