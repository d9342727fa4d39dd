"""Number formats. Weights are float32, and a layer computes in the type of its input."""

import contextlib
import functools
from pathlib import Path

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from universal_vqa.errors import choose
from universal_vqa.layers import kernels

CPU_INFO = Path("/proc/cpuinfo")


def upcast(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """To float32, unless it is wider already."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def choose_precision(precision: str) -> str:
    """The type of the products' operands on this device, for a config's `precision`."""
    half = "bfloat16" if _has_bfloat16() else "float32"
    return choose({"auto": half, "float32": "float32", "bfloat16": half}, precision, "precision")


def activation_type(precision: str) -> str:
    """A CPU has only products in bfloat16, and would convert for every other operation."""
    chosen = choose_precision(precision)
    return chosen if kernels.is_accelerator() else "float32"


def products_in(precision: str) -> contextlib.AbstractContextManager:
    """How float32 arrays are multiplied in what is traced here. Unless told, a TPU rounds them to
    bfloat16 and a GPU to TF32."""
    if choose_precision(precision) == "float32":
        return jax.default_matmul_precision("highest")
    return jax.default_matmul_precision("bfloat16")


def _has_bfloat16() -> bool:
    if not kernels.is_accelerator():
        return _cpu_has_bfloat16()
    return not 0 < kernels.compute_capability() < 8  # before Ampere, XLA refuses its attention


@functools.cache
def _cpu_has_bfloat16() -> bool:
    return CPU_INFO.exists() and "avx512_bf16" in CPU_INFO.read_text()
