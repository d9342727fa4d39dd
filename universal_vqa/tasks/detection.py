"""The task of training Faster R-CNN on pictures with labelled boxes."""

import functools
import hashlib
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from data_prep.scenes.labels import scene_annotations
from universal_vqa import plugins
from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.checkpoints.restore import restore
from universal_vqa.checkpoints.specs import DetectorSpec
from universal_vqa.data import sampler
from universal_vqa.data.catalog import Dataset, open_dataset
from universal_vqa.data.sampler import Indices, StepRandom
from universal_vqa.errors import UserError
from universal_vqa.evaluation.results import Result, record_result
from universal_vqa.layers.precision import products_in
from universal_vqa.layers.state import Arrays, ModelDef, Weights
from universal_vqa.parallel import distributed
from universal_vqa.parallel.mesh import Pass
from universal_vqa.tasks.task import Setup, Task
from universal_vqa.vision.backbone import read_backbone
from universal_vqa.vision.contact_sheet import contact_sheet
from universal_vqa.vision.detection_metrics import (
    Annotated,
    Annotations,
    Labels,
    Outcome,
    mean_average_precision,
    recall,
)
from universal_vqa.vision.detector import DetectorSettings, FasterRcnn
from universal_vqa.vision.detector_loss import PARTS, Objects, detection_losses
from universal_vqa.vision.pictures import open_picture, resized

logger = logging.getLogger(__name__)

DRAWN_PICTURES = 12


class Pictures(NamedTuple):
    pixels: UInt8[Array, "B H W 3"]
    objects: Objects
    seeds: UInt32[Array, " B"]


class Detection(Task):
    metrics = ("loss", *PARTS)
    unit = "images"

    def __init__(self, setup: Setup):
        super().__init__(setup)
        config = setup.config
        self.datasets = [open_dataset(setup.root, name) for name in config.dataset.split("+")]
        splits = [(d, split) for d in self.datasets for split in d.protocol.train_splits]
        groups = [self._read(dataset, split) for dataset, split in splits]
        self.backbone = read_backbone(config.backbone)
        self.settings = DetectorSettings(**config.network.to_dict())
        self.settings.check(self.backbone.settings)

        everything = [picture for group in groups for picture in group.pictures]
        owners = np.repeat([d.name for d, _ in splits], [len(g.pictures) for g in groups])
        held = sampler.held_out([picture.image for picture in everything], config.holdout)
        self.pictures = list(itertools.compress(everything, ~held))
        self.held_out = list(itertools.compress(everything, held))
        members = [np.flatnonzero(owners[~held] == dataset.name) for dataset in self.datasets]
        if not all(map(len, members)):
            raise UserError(f"--config.holdout={config.holdout} leaves nothing to train on.")
        self.sampler = sampler.mixture(members, config.dataset_weights, config.seed)
        self.max_objects = max(len(picture.labels.classes) for picture in self.pictures)
        self.metadata = self._describe(groups[0].classes, splits)
        self.model_def = ModelDef(self.metadata.spec.create_model)
        logger.info(f"{len(self.pictures):,} training pictures and {len(self.held_out):,} held out")

    def pretrained(self, fresh: Arrays) -> Arrays:
        arrays = {f"resnet.{path}": array for path, array in self.backbone.arrays.items()}
        return {path: array for path, array in arrays.items() if path in fresh}

    def collate(self, rows: Indices, rng: StepRandom) -> Pictures:
        pixels, objects = self._load([self.pictures[i] for i in rows], flips=rng.uniform() < 0.5)
        return Pictures(pixels, objects, rng.seeds())  # type: ignore[arg-type]

    def loss_and_metrics(
        self, model: FasterRcnn, constants: None, batch: Pictures
    ) -> dict[str, Float[Array, " B"]]:
        parts = detection_losses(model, *batch, self.dtype)
        return parts | {"loss": jnp.stack(list(parts.values())).sum(0)}

    def validate(self, weights: Weights) -> float | None:
        """Recall soon saturates, so precision chooses the best checkpoint."""
        if not self.held_out:
            return None
        return mean_average_precision(self._outcomes(weights, self.held_out))

    def finish(self, workdir: Path) -> list[Result]:
        best, results = restore(workdir, DetectorSpec), []
        for dataset in self.datasets:
            # CoGenT's valB_test is a part of valB, which has the scene file.
            usual = [split.partition("_")[0] for split in dataset.protocol.eval_splits]
            for split in self.config.eval_splits or [s for s in usual if s in dataset.splits]:
                pictures = self._read(dataset, split, required=False).pictures
                if pictures:
                    outcomes = self._outcomes(best.weights, pictures)
                    results.append(self._report(workdir, dataset, split, best.step, outcomes))
                    self._draw(workdir / f"boxes-{dataset.title}-{split}.jpg", pictures, outcomes)
        return results

    def _read(self, dataset: Dataset, split: str, required: bool = True) -> Annotations:
        config = self.config
        # Generated pictures have CLEVR's file names, and are always beside their scenes.
        folder = "" if dataset.generated and len(self.datasets) > 1 else config.images
        read = plugins.find({"": scene_annotations}, config.annotations, "reader of boxes")
        classes, pictures = read(dataset, split, Path(folder) if folder else None)
        present = [picture for picture in pictures if picture.path]
        if missing := [picture.image for picture in pictures if not picture.path]:
            problem = (
                f"{len(missing):,} of the {len(pictures):,} scenes in {dataset.name}/{split} have "
                f"no picture, such as {missing[0]}."
            )
            if required and not (present and config.skip_missing):
                skip = ", or add --skip_missing to leave them out" if present else ""
                raise UserError(
                    f"{problem} Give the pictures' folder with --config.images=DIR{skip}."
                )
            logger.info(f"{problem} They are left out.")
        return Annotations(classes, present)

    def _pixels(self, picture: Annotated) -> UInt8[np.ndarray, "H W 3"]:
        image = open_picture(picture.path or "")
        return resized(image, self.settings.image_width, self.settings.image_height)

    def _load(self, pictures: Sequence[Annotated], flips: Bool[np.ndarray, " B"]) -> tuple:
        pixels = np.stack([self._pixels(picture) for picture in pictures])
        boxes = np.zeros((len(pictures), self.max_objects, 4), np.float32)
        classes = np.full(boxes.shape[:2], -1, np.int32)
        for row, (_, _, labels) in enumerate(pictures):
            boxes[row, : len(labels.boxes)], classes[row, : len(labels.boxes)] = labels
        pixels[flips] = pixels[flips, :, ::-1]
        boxes[flips, :, ::2] = 1 - boxes[flips, :, 2::-2]
        return pixels, Objects(boxes, classes)  # type: ignore[arg-type]

    @functools.cached_property
    def _detect(self) -> Pass:
        def detect(weights: Weights, pixels: UInt8[Array, "B H W 3"]) -> tuple:
            with products_in(self.dtype):
                found = self.model_def.build(weights.evaluated).detect(pixels, self.dtype)
            return found.boxes, found.classes, found.confidence

        return self.mesh.one_pass(detect, self.config.batch_size)

    def _outcomes(self, weights: Weights, pictures: Sequence[Annotated]) -> list[Outcome]:
        def read(chosen: Int[np.ndarray, " B"]) -> UInt8[np.ndarray, "B H W 3"]:
            return np.stack([self._pixels(pictures[i]) for i in chosen])

        each = zip(pictures, *self._detect(weights, read, len(pictures)), strict=True)
        return [Outcome(p.labels, Labels(boxes, kinds), sure) for p, boxes, kinds, sure in each]

    def _describe(self, classes: list[str], splits: Sequence[tuple[Dataset, str]]) -> RunMetadata:
        seen = {label for picture in self.pictures for label in picture.labels.classes}
        used = hashlib.sha256(" ".join(picture.image for picture in self.pictures).encode())
        data = {dataset.name: dataset.collection for dataset in self.datasets}
        classes_seen = [classes[label] for label in sorted(seen)]
        return RunMetadata(
            detector=DetectorSpec(self.backbone.settings, self.settings, classes, classes_seen),
            fingerprints=data | {"the choice of pictures": used.hexdigest()[:16]},
            train_splits=[f"{dataset.title}/{split}" for dataset, split in splits],
        )

    def _report(
        self, workdir: Path, dataset: Dataset, split: str, step: int, outcomes: list[Outcome]
    ) -> Result:
        precision = mean_average_precision(outcomes)
        result = Result(
            dataset=dataset.title,
            split=split,
            features="pixels",
            metric=f"recall at {self.settings.regions}",
            score=recall(outcomes),
            count=sum(len(outcome.truth.boxes) for outcome in outcomes),
            measures={"mean average precision": precision},
            model="detector",
            step=step,
            train_splits=self.metadata.train_splits,
            seed=self.config.seed,
            generated=dataset.generated,
            trained_on_split=split in dataset.protocol.train_splits,
        )
        heading = f"{dataset.title}/{split}: {result.count:,} objects in {len(outcomes):,} pictures"
        if result.generated:
            heading += ", generated data"
        if result.trained_on_split:
            heading += ", TRAINED ON THIS SPLIT"
        logger.info(
            f"{heading}\n  {result.metric}: {result.score:.2f}\n"
            f"  mean average precision: {precision:.2f}"
        )
        if distributed.is_first_process():
            record_result(workdir, result)
        return result

    def _draw(self, path: Path, pictures: Sequence[Annotated], outcomes: list[Outcome]) -> None:
        if distributed.is_first_process():
            images = [open_picture(picture.path or "") for picture in pictures[:DRAWN_PICTURES]]
            contact_sheet(images, outcomes[:DRAWN_PICTURES], self.metadata.spec.classes).save(path)
            logger.info(f"Boxes: {path}")
