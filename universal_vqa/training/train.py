"""Training from a config: what `uvqa train`, the notebooks and `universal_vqa.train` call."""

import copy
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
from ml_collections import ConfigDict

from data_prep.demo import DEMO_DATA
from universal_vqa import plugins
from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.checkpoints.run_folder import run_to_resume
from universal_vqa.config import (
    as_json,
    default_workdir,
    explicit_values,
    flatten,
    from_json,
    load_config,
    with_model,
)
from universal_vqa.data.catalog import data_root, kind_of, open_dataset, prepared_names
from universal_vqa.errors import UserError, choose
from universal_vqa.evaluation.results import Result
from universal_vqa.files import local_path, sole_writer, write_json
from universal_vqa.layers.precision import activation_type, choose_precision
from universal_vqa.models import ALIGNED_MODELS
from universal_vqa.parallel import distributed
from universal_vqa.parallel.mesh import Mesh
from universal_vqa.tasks.adaptation import Adaptation
from universal_vqa.tasks.aligned import ALIGNED_TASKS
from universal_vqa.tasks.answering import answering, fine_tuning
from universal_vqa.tasks.detection import Detection
from universal_vqa.tasks.rewriting import Rewriting
from universal_vqa.tasks.task import Setup, Task
from universal_vqa.tasks.zero_shot import zero_shot
from universal_vqa.training import resume
from universal_vqa.training.loop import Loop
from universal_vqa.training.pace import affordable_share
from universal_vqa.training.writers import MetricWriter

Folder = str | os.PathLike

TASKS: dict[str, Callable[[Setup], Task]] = {
    "answering": answering,
    "fine_tuning": fine_tuning,
    "zero_shot": zero_shot,
    "adaptation": Adaptation,
    "detection": Detection,
    "rewriting": Rewriting,
}
PLUGIN_KEYS = ("task", "model", "loss", "optimizer.name", "annotations")
POSITIVE = ("epochs", "epoch_share", "batch_size", "optimizer.rate", "schedule.step_every")
POSITIVE_AT_RUNTIME = ("microbatches", "eval_batch_size", "log_every")
SHARES = ("dropout", "average_decay", "schedule.hold", "curriculum")


def train(
    config: ConfigDict,
    workdir: Folder,
    data_dir: Folder | None = None,
    *,
    writers: Sequence[MetricWriter] = (),
) -> list[Result]:
    """Does what `uvqa train` does: trains, or resumes the run in `workdir`, then scores it.

    Args:
        config: From `load_config`. It is not changed. A demo's data is generated first.
        workdir: The run's folder.
        data_dir: By default `$UNIVERSAL_VQA_DATA`, else the user's cache folder.
        writers: They get the metrics too, beside TensorBoard and `metrics.jsonl`.

    Returns:
        The entries that it wrote to `results.json`.
    """
    workdir, root = local_path(workdir, "--workdir"), data_root(data_dir)
    distributed.initialize()
    stored, task = run_to_resume(workdir), create_task(config, root, workdir)
    if stored:
        resume.check_data(stored, task.metadata, workdir)
    elif task.config.minutes:
        epoch_share = affordable_share(Loop(task))
        del task  # its features may fill the device
        task = create_task(config, root, workdir, epoch_share)
    loop, first = Loop(task), distributed.is_first_process()
    # Every process takes a lock, so that all those of a second job are refused.
    with sole_writer(workdir, ".lock" if first else f".lock-{jax.process_index()}"):
        if run_to_resume(workdir) != stored:
            raise UserError(f"Another process has written to {workdir} meanwhile. Run this again.")
        if first:
            write_json(workdir / "config.json", task.metadata.config)
        loop.run(workdir, writers)
        return task.finish(workdir)


def settle_config(
    config: ConfigDict, workdir: Path | None, data_dir: Folder | None
) -> tuple[ConfigDict, RunMetadata | None]:
    """The config that a run in `workdir` would have, and that run if it has begun."""
    values = flatten(config.to_dict())
    plugins.allow_named(*map(values.get, PLUGIN_KEYS))
    _check_numbers(config)
    root, stored = data_root(data_dir), run_to_resume(workdir) if workdir else None
    settled = _with_suited_model(config, root, stored)
    names = config.dataset.split("+")
    if "dataset_kind" in config and set(names) <= set(prepared_names(root)):
        settled.dataset_kind = "+".join(open_dataset(root, name).kind for name in names)
    if workdir and stored:
        return resume.resumed_config(stored, settled, explicit_values(config), workdir), stored
    return from_json(as_json(settled)), None


def create_task(
    given: ConfigDict,
    data_dir: Folder | None = None,
    workdir: Path | None = None,
    epoch_share: float | None = None,
) -> Task:
    root, (config, stored) = data_root(data_dir), settle_config(given, workdir, data_dir)
    if config.demo:
        _make_demo(config, root, resumes=bool(stored))
        config, stored = settle_config(given, workdir, root)  # now that its data has a kind
    requested = flatten(as_json(config))
    if stored and stored.format == 1:  # it did not record that a CPU took float32
        config.runtime.precision = activation_type(config.runtime.precision)
    config.runtime.precision = choose_precision(config.runtime.precision)
    config.schedule.epochs = config.schedule.epochs or config.epochs
    config.epoch_share = epoch_share or config.epoch_share
    setup = Setup(config, root, Mesh(), explicit_values(given), stored)
    tasks = TASKS | ALIGNED_TASKS if config.get("model") in ALIGNED_MODELS else TASKS
    task = plugins.find(tasks, config.task, "task")(setup)

    task.metadata.config, task.metadata.data_dir = as_json(config), str(root)
    resolved = flatten(task.metadata.config)
    requested |= stored.requested if stored else {}
    task.metadata.requested = {
        key: value
        for key, value in requested.items()
        if value != resolved.get(key) and key != "epochs"
    }
    return task


def _with_suited_model(config: ConfigDict, root: Path, stored: RunMetadata | None) -> ConfigDict:
    """A copy. If it names no model, a `small` config has another for `siglip` features."""
    other, name = config.get("siglip_model"), config.dataset.split("+")[0]
    if not other or name not in prepared_names(root):
        return copy.deepcopy(config)
    stores = [config.features] if config.features else open_dataset(root, name).store_names()
    suits = stored.config["model"] == other if stored else set(map(kind_of, stores)) == {"siglip"}
    return with_model(config, other) if suits else copy.deepcopy(config)


def _make_demo(config: ConfigDict, root: Path, resumes: bool) -> None:
    """Its data, and the run that it continues."""
    with distributed.first_process_first():
        choose(DEMO_DATA, config.demo.data, "demo data")(root, config.dataset, config.demo.scenes)
    if (parent := config.demo.get("parent")) and not resumes:
        start = default_workdir(parent)
        if Path(config.init_from) == start and not (start / "results.json").exists():
            train(load_config(parent), start, root)


def _check_numbers(config: ConfigDict) -> None:
    for key in (*POSITIVE, *(f"runtime.{key}" for key in POSITIVE_AT_RUNTIME)):
        if not 0 < config[key] < math.inf:
            raise UserError(f"--config.{key} must be above zero and finite, not {config[key]}.")
    if config.minutes == math.inf:
        raise UserError("--config.minutes must be finite.")
    if not 0 <= config.seed < 2**31:
        raise UserError(f"--config.seed must lie between 0 and 2**31 - 1, not {config.seed}.")
    # What other people's code makes of its arguments is its own business.
    theirs = (
        "optimizer.options.",
        *(["network."] if plugins.is_plugin(config.get("model", "")) else []),
    )
    for key, value in flatten(config.to_dict()).items():
        if key.startswith(theirs):
            continue
        if isinstance(value, int | float) and not value >= 0:
            raise UserError(f"--config.{key} cannot be negative or NaN, and is {value}.")
        if key.endswith(SHARES) and value >= 1:
            raise UserError(f"--config.{key} must be below 1, not {value}.")
