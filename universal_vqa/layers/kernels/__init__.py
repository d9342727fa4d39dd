"""Forms of a computation that suit one back end, each equal to a plain form that stands beside it.

`backend()` is the one switch. `UVQA_KERNELS=plain` turns them all off, which forward-mode
differentiation (`jax.jvp`, `jax.jacfwd`) needs.
"""

import os

import jax


def backend() -> str:
    """Whose forms are used: cpu, gpu, tpu or plain. It is read while a function is traced."""
    return os.environ.get("UVQA_KERNELS") or jax.default_backend()
