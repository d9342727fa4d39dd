"""Training from a config: what `python -m universal_vqa.main` and the notebooks call."""

import math
import pkgutil
from pathlib import Path

import jax
from ml_collections import ConfigDict

from universal_vqa.config import as_json, flatten
from universal_vqa.data.catalog import data_root
from universal_vqa.errors import UserError
from universal_vqa.files import sole_writer, write_json
from universal_vqa.training import run_folder, runtime
from universal_vqa.training.checkpoints import Card
from universal_vqa.training.loop import Loop
from universal_vqa.training.mesh import Mesh, compute_type
from universal_vqa.training.task import Task

POSITIVE = ("epochs", "batch_size", "optimizer.rate", "schedule.step_every")
POSITIVE_AT_RUNTIME = ("microbatches", "eval_batch_size", "log_every")
SHARES = ("dropout", "average_decay")


def create_task(config: ConfigDict, data_dir: Path | None = None) -> Task:
    _check_numbers(config)
    compute_type(config.runtime.precision)  # refuses a wrong name before any work
    task = pkgutil.resolve_name(config.task)(config, data_root(data_dir), Mesh())
    runtime.keep_freed_memory()
    return task


def train(config: ConfigDict, workdir: Path, data_dir: Path | None = None) -> None:
    """Trains, or resumes the run in `workdir`, then lets the task report."""
    run_folder.check_config(workdir, as_json(config))  # before the wait for the data
    task = create_task(config, data_dir)
    card: Card = {"config": as_json(config), "data_dir": str(task.root)} | task.card
    loop = Loop(task)
    first = runtime.is_first_process()
    # Every process takes a lock, so that all those of a second job are refused.
    with sole_writer(workdir, ".lock" if first else f".lock-{jax.process_index()}"):
        run_folder.check_config(workdir, card["config"])  # another job may have come and gone
        run_folder.check_data(workdir, card)
        if first:
            write_json(workdir / "config.json", card["config"])
        loop.run(workdir, card)
        task.constants = None  # evaluation needs the device's memory
        task.finish(workdir)


def _check_numbers(config: ConfigDict) -> None:
    for key in (*POSITIVE, *(f"runtime.{key}" for key in POSITIVE_AT_RUNTIME)):
        if not 0 < config[key] < math.inf:
            raise UserError(f"--config.{key} must be above zero and finite, not {config[key]}.")
    if not 0 <= config.seed < 2**31:
        raise UserError(f"--config.seed must lie between 0 and 2**31 - 1, not {config.seed}.")
    for key, value in flatten(config.to_dict()).items():
        if isinstance(value, int | float) and not value >= 0:
            raise UserError(f"--config.{key} cannot be negative or NaN, and is {value}.")
        if key.endswith(SHARES) and value >= 1:
            raise UserError(f"--config.{key} must be below 1, not {value}.")
