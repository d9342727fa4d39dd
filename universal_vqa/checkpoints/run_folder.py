"""A run's folder, which training must never mistake for another."""

from pathlib import Path
from typing import Any

from universal_vqa.checkpoints import files, migration
from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.errors import UserError
from universal_vqa.files import read_json


def run_to_resume(workdir: Path) -> RunMetadata | None:
    """None for a new folder, or an attempt that saved nothing. Refuses a stranger's folder."""
    if workdir.is_file():
        raise UserError(f"{workdir} is a file. Choose another --workdir.")
    names = {path.name for path in workdir.glob("*")}
    if "config.json" not in names and any(not name.startswith(".") for name in names):
        raise UserError(f"{workdir} is not empty and is not a run. Choose another --workdir.")
    if "config.json" in names and not names & {"checkpoints", ".lock"}:
        raise UserError(f"{workdir} has a config.json but is not a run. Choose another --workdir.")
    metadata = files.latest_metadata(workdir)
    if metadata and "results.json" in names and not files.saved_steps(workdir, "last"):
        raise UserError(
            f"{workdir} has no checkpoints/last to resume from, and starting again would "
            "replace its best one. Choose another --workdir."
        )
    return metadata


def read_config(folder: Path) -> dict[str, Any]:
    """Empty for a folder that is not a run."""
    config = read_json(folder / "config.json") if (folder / "config.json").is_file() else None
    is_run = isinstance(config, dict) and {"task", "seed"} <= set(config)
    return migration.upgrade_config(config) if config and is_run else {}
