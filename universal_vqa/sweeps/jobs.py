"""From a table's experiments to the commands that run them."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from universal_vqa import plugins
from universal_vqa.config import as_json, flatten, load_config, parse_overrides
from universal_vqa.errors import UserError, choose
from universal_vqa.sweeps.scope import Scope
from universal_vqa.sweeps.tables import TABLES, Experiment

MOST_SEEDS = 100
FLAGS = {"model": "--models", "seed": "--seeds", "features": "--features"}
FLAGS |= {"dataset": "--datasets", "benchmarks": "--datasets"}
DEMO = {"epochs": "2"}


@dataclasses.dataclass(frozen=True)
class Job:
    folder: Path
    commands: Sequence[Sequence[str]]  # what follows `uvqa`
    inputs: Mapping[str, Any]  # its config and data, by which it is known to be finished
    parent: Path | None  # a run that must be finished first


def plan(
    table: str, size: str, scope: Scope, out: Path, seeds: int, overrides: Sequence[str] = ()
) -> list[Job]:
    """One seed of everything comes first, so that a sweep cut short still has a whole table."""
    if not 1 <= seeds <= MOST_SEEDS:
        raise UserError(f"--seeds must lie between 1 and {MOST_SEEDS}, not {seeds}.")
    experiments = list(choose(TABLES, table, "table")(scope))
    if not experiments:
        advice = f"Run `uvqa prepare`, name data with --datasets, or try `uvqa sweep {table}:demo`."
        reasons = [f"{reason}." for reason in scope.passed_over]
        raise UserError(" ".join([f"Nothing in {scope.root} suits {table}.", *reasons, advice]))
    changes = (DEMO if size == "demo" else {}) | dict(parse_overrides(overrides))
    _check_changes(changes, experiments, size)
    return [
        _job(experiment, size, seed, changes, scope, out / "runs")
        for seed in range(seeds)
        for experiment in experiments
    ]


def _job(
    experiment: Experiment,
    size: str,
    seed: int,
    changes: Mapping[str, str],
    scope: Scope,
    runs: Path,
) -> Job:
    folder = runs / _name(experiment, size, seed)
    parent = runs / _name(experiment.parent, size, seed) if experiment.parent else None
    values: dict[str, Any] = {"features": experiment.features, "seed": seed, **experiment.values}
    values |= {"init_from": parent} if parent else {}
    keys = _keys(experiment, size)
    values |= {key: value for key, value in changes.items() if key in keys}
    flags = [
        f"--config.{key}={','.join(map(str, value)) if isinstance(value, list | tuple) else value}"
        for key, value in values.items()
    ]
    reference, data = _reference(experiment, size), f"--data_dir={scope.root}"
    commands = [["train", f"--config={reference}", *flags, f"--workdir={folder}", data]]
    imports = [f"--import={module}" for module in plugins.modules_in(experiment.model)]
    commands += [
        ["eval", str(folder), f"--dataset={name}", data, *imports] for name in experiment.transfers
    ]

    config = as_json(load_config(reference, flags))
    del config["runtime"], config["command"]
    used = {experiment.dataset, *experiment.transfers, *config.get("benchmarks", ())}
    marks = {
        dataset.name: dataset.fingerprint for dataset in scope.datasets() if dataset.name in used
    }
    return Job(folder, commands, {"config": config, "data": marks}, parent)


def _check_changes(
    changes: Mapping[str, str], experiments: Sequence[Experiment], size: str
) -> None:
    """A change reaches every run whose config has its key."""
    varied = {experiment.change.partition("=")[0] for experiment in experiments}
    varied |= {"init_from"} if any(experiment.parent for experiment in experiments) else set()
    for key, value in changes.items():
        if key in FLAGS:
            raise UserError(f"A sweep takes {FLAGS[key]} in the place of --config.{key}.")
        if key in varied:
            raise UserError(f"This table sets {key} for each run. Leave out --config.{key}.")
        if not any(key in _keys(experiment, size) for experiment in experiments):
            load_config(_reference(experiments[0], size), [f"--config.{key}={value}"])  # explains


def _keys(experiment: Experiment, size: str) -> set[str]:
    return set(flatten(load_config(_reference(experiment, size)).to_dict()))


def _reference(experiment: Experiment, size: str) -> str:
    ablation = experiment.ablation and f"ablation={experiment.ablation}"
    arguments = [f"model={experiment.model}", f"dataset={experiment.dataset}", ablation, size]
    return f"configs/{experiment.config}.py:{','.join(filter(None, arguments))}"


def _name(experiment: Experiment, size: str, seed: int) -> str:
    parts = experiment.model, experiment.dataset, experiment.features, experiment.variant
    return "-".join([*filter(None, [*parts, experiment.change, size]), f"seed{seed}"]).replace(
        ":", "."
    )
