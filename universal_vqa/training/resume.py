"""A run resumes with its own stored config, whatever its config file says by now."""

import logging
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from universal_vqa.checkpoints.files import read_learned
from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.config import ARGUMENTS, as_json, assign, flatten, from_json
from universal_vqa.data.learned import Learned, unpacked
from universal_vqa.errors import UserError

logger = logging.getLogger(__name__)

# Values that do not alter the steps already taken.
FREE_TO_CHANGE = ("runtime.", "eval_splits", "patience")


def resumed_config(
    stored: RunMetadata, given: ConfigDict, explicit: Mapping[str, Any], workdir: Path
) -> ConfigDict:
    """Refuses only what the user chose against it: a flag, an argument or an edit in Python."""
    config, old, new = from_json(stored.config), flatten(stored.config), flatten(as_json(given))
    differing = {
        key
        for key in new.keys() & old.keys() - {"command", "dataset_kind"}
        if old[key] is not None and new[key] not in (old[key], stored.requested.get(key, old[key]))
    }
    chosen = {*explicit, "task", *ARGUMENTS, *_showing_arguments(old, new)}
    differing |= explicit.keys() - old.keys()
    conflicts, kept = [], []
    for key in sorted(differing):
        if key not in chosen:
            kept.append(f"{key}={old[key]!r}")
        elif key.startswith(FREE_TO_CHANGE) or (key == "epochs" and new[key] > old[key]):
            assign(config, key, new[key])
        else:
            conflicts.append(f"  {key}: {old.get(key)!r} -> {new[key]!r}")
    if conflicts:
        heading = f"{workdir} holds a run with another config. Choose another --workdir, or undo:"
        raise UserError("\n".join([heading, *conflicts]))
    if config.schedule.cosine and config.epochs > max(old["epochs"], config.schedule.epochs):
        raise UserError(
            f"The rate of {workdir} falls to zero at epoch {config.schedule.epochs}, so it cannot "
            f"take more epochs. Continue it in another --workdir with --config.init_from={workdir}."
        )
    if kept:
        logger.info(
            f"The run keeps its own values, which the config now differs from: {', '.join(kept)}."
        )
    return config


def check_data(stored: RunMetadata, current: RunMetadata, workdir: Path) -> None:
    marks = current.fingerprints.items()
    if not (changed := [name for name, mark in marks if stored.fingerprints.get(name) != mark]):
        return
    if content := [name for name in changed if not name.startswith("the choice of")]:
        what = f"The content of {', '.join(content)} has changed since the run in {workdir} began"
    else:
        what = (
            f"Since the run in {workdir} began, {changed[0]} has changed, as when more of their "
            "images have features"
        )
    flags = shlex.join([f"--workdir={workdir}_2", f"--config.init_from={workdir}"])
    raise UserError(
        f"{what}{_additions(read_learned(workdir), current.learned)}. A run resumes only on the "
        "data that it began with. To go on learning from the new data, repeat the command with:\n"
        f"  {flags}\nTo finish this run instead, prepare the earlier data again."
    )


def _additions(before: Learned | None, now: Learned | None) -> str:
    """Empty for a run that has no record of what it learned from."""
    if not (before and now):
        return ""
    if not (questions := np.setdiff1d(unpacked(now.questions), unpacked(before.questions))).size:
        return " (no question is new: some have gone, or have other answers or another order)"
    pictures = np.setdiff1d(now.all_pictures, before.all_pictures)
    return f" (new pictures: {pictures.size:,}, new questions: {questions.size:,})"


def _showing_arguments(old: Mapping[str, Any], new: Mapping[str, Any]) -> set[str]:
    """Version 1 recorded neither size nor ablation, so the network must stand in for them."""
    network = {key: value for key, value in new.items() if key.startswith("network.")}
    kinds: list[type] = [bool] if old.get("ablation", "") is None else []
    if old["size"] is None and not new["size"]:
        kinds.append(int)
    return {key for key, value in network.items() if type(value) in kinds}
