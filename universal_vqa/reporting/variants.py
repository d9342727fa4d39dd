"""Runs that differ only by seed, named by how they differ from the other runs of their model.

A model's recipe changes with the dataset, and Table 2 still gives it one name. So a config key
enters a name only if it varies among runs on the same data.
"""

import collections
import dataclasses
import json
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from universal_vqa.data.catalog import title_of
from universal_vqa.reporting.runs import MODEL_NAMES, Entry, Evaluation, Run, read_config

# Keys that leave the trained weights alone, and `features`, which every score names anyway.
IGNORED = {"seed", "features", "eval_splits"}
# These say how other values came about.
IGNORED |= {"command", "size", "ablation", "dataset_kind", "schedule.epochs"} | {
    f"runtime.{key}"
    for key in ("features", "cpu_device_rows", "eval_batch_size", "log_every", "save_minutes")
}
EMPTY_IS_ALL = {"sources", "levels", "samples", "questions_per_image"}
MOST_IN_A_NAME = 4  # changed values, or runs

Settings = dict[str, str]  # config values as text, by dotted key


@dataclasses.dataclass(frozen=True, eq=False)
class Variant:
    recipe: str  # the model, and how it differs from the model's other variants
    runs: Sequence[Run]  # one for each seed and dataset
    heading: tuple[str, ...] = ()  # what readers see: a label, then what qualifies it

    @property
    def label(self) -> str:
        return self.heading[0]

    def entries(self, evaluation: Evaluation) -> dict[int, Entry]:
        """By seed."""
        return {run.seed: run.entries[evaluation] for run in self.runs if evaluation in run.entries}


def group_by[Item, Key: Hashable](
    items: Iterable[Item], key: Callable[[Item], Key]
) -> dict[Key, list[Item]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def name_variants(runs: Sequence[Run]) -> tuple[list[Variant], list[str]]:
    """Also returns notes, which spell out what the names leave unsaid."""
    order = {name: place for place, name in enumerate(MODEL_NAMES.values())}
    runs = sorted(runs, key=lambda run: (order.get(run.model, len(order)), run.model, run.seed))
    settings, variants, notes = _settings(runs), [], []
    for model, own in group_by(runs, lambda run: run.model).items():
        varied, usual = _varied_and_usual(own, settings)
        if usual:
            notes.append(f"{model}, unless its name says otherwise: {_listed(usual)}.")
        changes, met = {}, collections.Counter[Hashable]()
        for run in own:
            values = settings[run].items()
            changes[run] = {k: v for k, v in values if k in varied and v != usual.get(k)}
            # A second run with the same seed is no further sample of the spread.
            met[twin := (_data(run), run.seed, *changes[run].items())] += 1
            changes[run] |= {"repeat": str(met[twin])} if met[twin] > 1 else {}
        groups = group_by(own, lambda run: tuple(changes[run].items()))  # noqa: B023
        for number, key in enumerate(sorted(groups, key=_plainest_first), 1):
            recipe = f"{model}, {_listed(dict(key))}" if key else model
            if len(key) > MOST_IN_A_NAME:
                recipe = f"{model}, recipe {number}"
                notes.append(f"{recipe}: {_listed(dict(key))}.")
            variants.append(Variant(recipe, groups[key]))
    return _with_headings(variants, name_runs(runs)), notes


def name_runs(runs: Sequence[Run]) -> dict[Run, str]:
    """By its folder, with as many of the folder's parents as tell it from the others."""
    paths = {run: Path(os.path.abspath(run.folder)).parts for run in runs}  # noqa: PTH100 (a link keeps its name)

    def name(own: tuple[str, ...]) -> str:
        endings = (own[-length:] for length in range(1, len(own) + 1))
        unique = (e for e in endings if sum(path[-len(e) :] == e for path in paths.values()) == 1)
        return Path(*next(unique)).as_posix()

    return {run: name(path) for run, path in paths.items()}


def _with_headings(variants: Sequence[Variant], names: Mapping[Run, str]) -> list[Variant]:
    """The runs' names lead, unless some variant is the mean of several."""
    headed = []
    for variant in variants:
        own = ", ".join(names[run] for run in variant.runs)
        own = own if len(variant.runs) <= MOST_IN_A_NAME else f"{len(variant.runs)} runs"
        heading = (own, variant.recipe) if len(variants) == len(names) else (variant.recipe, own)
        headed.append(dataclasses.replace(variant, heading=tuple(dict.fromkeys(heading))))
    return headed


def _data(run: Run) -> Hashable:
    return run.trained_on, run.features


def _varied_and_usual(
    runs: Sequence[Run], settings: Mapping[Run, Settings]
) -> tuple[set[str], Settings]:
    """The keys that vary, and the value of each that most configs have, if there is one."""
    varied: set[str] = set()
    counts = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    for peers in group_by(runs, _data).values():
        configs = {tuple(settings[run].items()) for run in peers}
        pairs = group_by((pair for config in configs for pair in config), lambda pair: pair[0])
        for key, found in pairs.items():
            counts[key].update(value for _, value in found)
            varied |= {key} if len(set(found)) > 1 else set()
    commonest = {key: counts[key].most_common(2) for key in sorted(varied)}
    return varied, {key: top[0] for key, (top, second) in commonest.items() if top[1] > second[1]}


def _settings(runs: Sequence[Run]) -> dict[Run, Settings]:
    settings = {run: _as_text(run.config) for run in runs}
    for run, values in settings.items():
        if any(entry.generated for entry in run.entries.values()) and "dataset" in values:
            values["dataset"] = title_of(values["dataset"], generated=True)

    # Each seed may start from its own seed of one pre-training config.
    def parent(run: Run) -> str:
        config = read_config(Path(run.config["init_from"]))
        return json.dumps(_as_text(config)) if config else run.config["init_from"]

    for children in group_by((r for r in runs if r.config.get("init_from")), parent).values():
        first, *others = sorted({run.config["init_from"] for run in children})
        for run in children:
            settings[run]["init_from"] = f"{first} and its other seeds" if others else first
    return settings


def _as_text(config: Mapping[str, Any]) -> Settings:
    def text(value: Any) -> str:
        if isinstance(value, list):
            return "+".join(map(text, value)) or "()"
        return value if value and isinstance(value, str) else json.dumps(value)

    measured = {"epoch_share"} if config.get("minutes") else set()
    return {
        key: "all" if key in EMPTY_IS_ALL and not config[key] else text(config[key])
        for key in sorted(config.keys() - IGNORED - measured)
    }


def _listed(settings: Settings) -> str:
    return ", ".join(f"{key.removeprefix('network.')}={value}" for key, value in settings.items())


def _plainest_first(changes: Sequence[tuple[str, str]]) -> tuple:
    """Shorter values come first, which orders whole numbers and growing lists."""
    return len(changes), [(k, v == "all", v.count("+"), len(v), v) for k, v in changes]
