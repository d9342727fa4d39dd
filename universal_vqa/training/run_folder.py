"""A run's folder: guarding what it holds, and recording its results."""

import re
from pathlib import Path
from typing import Any

import filelock

from universal_vqa.config import flatten
from universal_vqa.errors import UserError
from universal_vqa.files import read_json, write_json
from universal_vqa.training.checkpoints import Card, first_whole, read_card, saved_steps

Result = dict[str, Any]
RESULT_KEY = ("dataset", "split", "metric", "step")
# Values that do not alter the steps already taken.
FREE_TO_CHANGE = ("runtime.", "eval_splits", "patience")


def check_config(workdir: Path, config: dict[str, Any]) -> None:
    """Refuses to continue a run under other settings, or to write into a stranger's folder."""
    if re.match(r"\w\w+:/", str(workdir)):  # it would become a folder on a disk that can vanish
        raise UserError("--workdir cannot be a URL. Give a folder on a mounted file system.")
    if workdir.is_file():
        raise UserError(f"{workdir} is a file. Choose another --workdir.")
    names = {path.name for path in workdir.glob("*")}
    if "config.json" not in names:
        if any(not name.startswith(".") for name in names):
            raise UserError(f"{workdir} is not empty and is not a run. Choose another --workdir.")
        return
    if not names & {"checkpoints", ".lock"}:
        raise UserError(f"{workdir} has a config.json but is not a run. Choose another --workdir.")
    if not saved_steps(workdir, "last") and not saved_steps(workdir, "best"):
        return  # an attempt that saved nothing
    old, new = flatten(read_json(workdir / "config.json")), flatten(config)
    changes = [
        f"  {key}: {old[key]!r} -> {new.get(key)!r}"
        for key in sorted(old)
        if old[key] != new.get(key) and not key.startswith(FREE_TO_CHANGE)
        if not (key == "epochs" and new[key] > old[key])
    ]
    if changes:
        heading = f"{workdir} holds a run with another config. Choose another --workdir, or undo:"
        raise UserError("\n".join([heading, *changes]))


def check_data(workdir: Path, card: Card) -> None:
    if not (checkpoints := saved_steps(workdir, "last")):
        if saved_steps(workdir, "best") and (workdir / "results.json").exists():
            raise UserError(
                f"{workdir} has no checkpoints/last to resume from, and starting again would "
                "replace its best one. Choose another --workdir."
            )
        return
    trained_on = first_whole(checkpoints, read_card)[1]["data"]
    changed = [name for name, mark in trained_on.items() if card["data"].get(name) != mark]
    if changed:
        raise UserError(
            f"The content of {', '.join(changed)} has changed since the run in {workdir} began. "
            "Prepare the earlier data again, or choose another --workdir."
        )


def read_results(workdir: Path) -> list[Result]:
    path = workdir / "results.json"
    return read_json(path) if path.exists() else []


def record_result(workdir: Path, result: Result) -> None:
    """Adds to `results.json`, in the place of any earlier entry for the same evaluation."""
    with filelock.FileLock(workdir / ".results.lock"):
        earlier = read_results(workdir)
        others = [old for old in earlier if any(old[key] != result[key] for key in RESULT_KEY)]
        write_json(workdir / "results.json", [*others, result])
