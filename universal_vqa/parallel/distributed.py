"""Several processes that share one job."""

import contextlib
import os
import re
from collections.abc import Iterator

import jax
from jax.experimental import multihost_utils

from universal_vqa.errors import UserError


def initialize() -> None:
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
