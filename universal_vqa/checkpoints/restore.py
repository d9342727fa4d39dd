"""A trained network, restored from its run's folder alone."""

from pathlib import Path
from typing import Any, NamedTuple

import jax

from universal_vqa.checkpoints import files, migration
from universal_vqa.checkpoints.calibration import Calibration, read_calibration
from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.checkpoints.specs import DetectorSpec, ModelSpec, RewriterSpec
from universal_vqa.data.learned import Learned
from universal_vqa.errors import UserError
from universal_vqa.layers.state import ModelDef, Weights
from universal_vqa.parallel.mesh import Mesh

OTHER_KIND = {
    ModelSpec: "does not answer questions.",
    DetectorSpec: "is no detector. Train one with configs/detector_clevr.py.",
    RewriterSpec: "is no rewriter. Train one with configs/rewriter.py.",
}


class Checkpoint(NamedTuple):
    metadata: RunMetadata
    which: str  # best or last
    step: int
    model_def: ModelDef
    weights: Weights  # whole on every device
    workdir: Path
    calibration: Calibration | None = None

    @property
    def spec(self) -> Any:
        return self.metadata.spec

    @property
    def unchanged(self) -> Weights:
        """For a run that stores changes to a pretrained model, the weights that make none."""
        return jax.tree.map(lambda array: 0 * array, self.weights)

    def learned(self, root: Path) -> Learned:
        """`root` is a data folder, from which a run without that record may have it worked out."""
        return files.read_learned(self.workdir) or migration.work_out_learned(self.metadata, root)


def restore(workdir: Path, kind: type = ModelSpec, which: str = "best") -> Checkpoint:
    """`kind` is that of the spec that the run must have."""
    # A run that has not finished an epoch has no best checkpoint yet.
    candidates = files.saved_steps(workdir, which) or files.saved_steps(workdir, "last")
    if not candidates:
        raise UserError(f"{workdir} has no checkpoint. Give the --workdir of a training run.")
    path = files.first_intact(candidates, ["card", "weights"])
    metadata = files.read_metadata(path)
    if not isinstance(metadata.spec, kind):
        raise UserError(f"{workdir} is a run of {metadata.config['task']}, and {OTHER_KIND[kind]}")
    model_def = ModelDef(metadata.spec.create_model)  # type: ignore[attr-defined]
    averaged = model_def.params if metadata.config["optimizer"]["average_decay"] else {}
    like = Mesh().shapes(Weights(model_def.params, model_def.stats, averaged))
    weights = files.read_arrays(path / "weights", like, metadata)
    which, step = path.parent.name, int(path.name)
    calibration = read_calibration(workdir, step)
    return Checkpoint(metadata, which, step, model_def, weights, workdir, calibration)
