"""A published model, taken as a run that has made no step. Its scores go to a folder like a run's,
whose config.json names it."""

import re
from pathlib import Path
from typing import Any

from universal_vqa.checkpoints.blip_spec import BlipSpec
from universal_vqa.checkpoints.calibration import read_calibration
from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.checkpoints.restore import Checkpoint, restore
from universal_vqa.checkpoints.run_folder import read_config
from universal_vqa.config import as_json
from universal_vqa.defaults import loop_defaults
from universal_vqa.errors import UserError
from universal_vqa.files import write_json
from universal_vqa.hub import WEIGHTS
from universal_vqa.layers.state import ModelDef, Weights

TASK, RUNS = "published", Path("runs")


def open_model(path: Path, which: str = "best") -> Checkpoint:
    """`path` is a run, a model on Hugging Face, or a folder with such a model's files."""
    if not (config := published_config(path)):
        return restore(path, which=which)
    spec = BlipSpec.of(config["base"])
    config |= {"base": spec.extractor.origin, "weights": spec.extractor.settings["weights"]}
    metadata, model_def = RunMetadata(config=config, blip=spec), ModelDef(spec.create_model)
    weights, calibration = Weights({}, {}, {}), read_calibration(path, 0)
    return Checkpoint(metadata, "best", 0, model_def, weights, scores_folder(path), calibration)


def published_config(path: Path) -> dict[str, Any]:
    """Empty unless `path` is a published model, or the folder of one's scores."""
    if stored := read_config(path):
        return stored if stored["task"] == TASK else {}
    # A mistyped run must not be sent to Hugging Face.
    is_local = path.exists() or path.parent.is_dir() or path.parent == RUNS
    is_name = not is_local and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path.as_posix())
    has_files = any(path.glob(f"{WEIGHTS}*")) or (path / "preprocessor_config.json").exists()
    if not is_name and not has_files:
        return {}
    config = loop_defaults(TASK)
    config.update(model="blip", features="blip", base=path.as_posix(), eval_splits=())
    config.runtime.eval_batch_size = 32
    return as_json(config)


def scores_folder(path: Path) -> Path:
    """Of a published model. It is never written among the model's own files."""
    if read_config(path):
        return path
    folder = RUNS / path.resolve().name
    return (
        folder.with_name(f"{folder.name}-scores") if folder.resolve() == path.resolve() else folder
    )


def names_same_model(first: Path, second: Path) -> bool:
    bases = [Path(published_config(path).get("base", path)).resolve() for path in (first, second)]
    return bases[0] == bases[1]


def claim(folder: Path, config: dict[str, Any]) -> None:
    """Makes that folder the one for the scores of the published model with this config."""
    is_taken = (folder / "config.json").exists() or (folder / "results.json").exists()
    if is_taken and read_config(folder).get("weights") != config["weights"]:
        raise UserError(f"{folder} belongs to another model. Name another folder with --out.")
    write_json(folder / "config.json", config)
