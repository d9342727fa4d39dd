"""The task of training Faster R-CNN on pictures with labelled boxes."""

import dataclasses
import functools
import hashlib
import itertools
import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, UInt8
from ml_collections import ConfigDict

from universal_vqa.data import order
from universal_vqa.data.catalog import Dataset, open_dataset
from universal_vqa.errors import UserError
from universal_vqa.layers.mode import Mode
from universal_vqa.layers.paths import Arrays
from universal_vqa.training import runtime
from universal_vqa.training.checkpoints import Card
from universal_vqa.training.mesh import Mesh, Pass, compute_type
from universal_vqa.training.run_folder import record_result
from universal_vqa.training.task import Task
from universal_vqa.training.trained import Creator, restore
from universal_vqa.training.weights import Blueprint, Weights
from universal_vqa.vision.backbone import read_backbone
from universal_vqa.vision.contact_sheet import contact_sheet
from universal_vqa.vision.detection_metrics import Labels, Outcome, mean_average_precision, recall
from universal_vqa.vision.detector import DetectorSettings, FasterRcnn
from universal_vqa.vision.detector_loss import PARTS, Objects, detection_losses
from universal_vqa.vision.pictures import open_picture, resized
from universal_vqa.vision.resnet import ResNetSettings

DRAWN_PICTURES = 12


class Annotated(NamedTuple):
    image: str
    path: Path | None  # None if its file was not found
    labels: Labels  # with boxes as fractions of the image


class Annotations(NamedTuple):
    """What the function named by `config.annotations` gives for a dataset, split and folder."""

    classes: list[str]
    pictures: list[Annotated]


class Pictures(NamedTuple):
    pixels: UInt8[Array, "B H W 3"]
    objects: Objects


def detector_creator(card: Card) -> Creator:
    if "backbone" not in card:
        raise UserError("That run is no detector. Train one with configs/detector_clevr.py.")
    backbone, settings = ResNetSettings(**card["backbone"]), card["config"]["network"]
    classes = len(card["classes"])
    return lambda rngs: FasterRcnn(backbone, classes, DetectorSettings(**settings), rngs=rngs)


class Detection(Task):
    metrics = ("loss", *PARTS)
    unit = "images"

    def __init__(self, config: ConfigDict, root: Path, mesh: Mesh):
        super().__init__(config, root, mesh)
        self.datasets = [open_dataset(root, name) for name in config.dataset.split("+")]
        weights = config.dataset_weights
        order.check_weights(weights, len(self.datasets))
        splits = [(d, split) for d in self.datasets for split in d.protocol.train_splits]
        groups = [self._read(dataset, split) for dataset, split in splits]
        self.backbone = read_backbone(config.backbone)
        self.settings = DetectorSettings(**config.network.to_dict())
        self.settings.check(self.backbone.settings)

        everything = [picture for group in groups for picture in group.pictures]
        owners = np.repeat([d.name for d, _ in splits], [len(g.pictures) for g in groups])
        held = order.held_out([picture.image for picture in everything], config.holdout)
        self.pictures = list(itertools.compress(everything, ~held))
        self.held_out = list(itertools.compress(everything, held))
        members = [np.flatnonzero(owners[~held] == dataset.name) for dataset in self.datasets]
        if not all(map(len, members)):
            raise UserError(f"--config.holdout={config.holdout} leaves nothing to train on.")
        draw = order.mixture(members, weights or list(map(len, members)))
        self.order = order.Order(draw, config.batch_size, config.seed)
        self.steps_per_epoch = self.order.steps_per_epoch
        self.max_objects = max(len(picture.labels.classes) for picture in self.pictures)
        self.card = self._describe(groups[0].classes, splits)
        print(f"{len(self.pictures):,} training pictures and {len(self.held_out):,} held out")

    def create_model(self, rngs: nnx.Rngs) -> FasterRcnn:
        return detector_creator(self.card | {"config": self.config.to_dict()})(rngs)

    def pretrained(self, params: Arrays, stats: Arrays) -> Mapping[str, np.ndarray]:
        arrays = {f"resnet.{path}": array for path, array in self.backbone.arrays.items()}
        return {path: array for path, array in arrays.items() if path in params or path in stats}

    def batch(self, step: int, share: slice) -> Pictures:
        rng = np.random.default_rng([self.config.seed, step, 2])
        flips = rng.random(self.config.batch_size) < 0.5
        return self._load([self.pictures[i] for i in self.order(step)[share]], flips[share])

    def measure(
        self, model: FasterRcnn, constants: None, batch: Pictures, mode: Mode
    ) -> dict[str, Float[Array, " B"]]:
        parts = detection_losses(model, *batch, mode)
        return parts | {"loss": jnp.stack(list(parts.values())).sum(0)}

    def validate(self, weights: Weights) -> float | None:
        """Recall soon saturates, so precision chooses the best checkpoint."""
        if not self.held_out:
            return None
        return mean_average_precision(self._outcomes(weights, self.held_out))

    def finish(self, workdir: Path) -> None:
        trained = restore(workdir, creator=detector_creator)
        for dataset in self.datasets:
            # CoGenT's valB_test is a part of valB, which has the scene file.
            usual = [split.partition("_")[0] for split in dataset.protocol.eval_splits]
            for split in self.config.eval_splits or [s for s in usual if s in dataset.splits]:
                pictures = self._read(dataset, split, required=False).pictures
                if pictures:
                    outcomes = self._outcomes(trained.weights, pictures)
                    self._report(workdir, dataset, split, trained.step, outcomes)
                    self._draw(workdir / f"boxes-{dataset.title}-{split}.jpg", pictures, outcomes)

    def _read(self, dataset: Dataset, split: str, required: bool = True) -> Annotations:
        config = self.config
        # Generated pictures have CLEVR's file names, and are always beside their scenes.
        folder = "" if dataset.generated and len(self.datasets) > 1 else config.images
        read = pkgutil.resolve_name(config.annotations)
        classes, pictures = read(dataset, split, Path(folder) if folder else None)
        present = [picture for picture in pictures if picture.path]
        if missing := [picture.image for picture in pictures if not picture.path]:
            problem = (
                f"{len(missing):,} of the {len(pictures):,} scenes in {dataset.name}/{split} have "
                f"no picture, such as {missing[0]}."
            )
            if required and not (present and config.skip_missing):
                raise UserError(
                    f"{problem} Give the pictures' folder with --config.images=DIR"
                    f"{', or add --skip_missing to leave them out' * bool(present)}."
                )
            print(f"{problem} They are left out.")
        return Annotations(classes, present)

    def _pixels(self, picture: Annotated) -> UInt8[np.ndarray, "H W 3"]:
        image = open_picture(picture.path or "")
        return resized(image, self.settings.image_width, self.settings.image_height)

    def _load(self, pictures: Sequence[Annotated], flips: Bool[np.ndarray, " B"]) -> Pictures:
        pixels = np.stack([self._pixels(picture) for picture in pictures])
        boxes = np.zeros((len(pictures), self.max_objects, 4), np.float32)
        classes = np.full(boxes.shape[:2], -1, np.int32)
        for row, (_, _, labels) in enumerate(pictures):
            boxes[row, : len(labels.boxes)], classes[row, : len(labels.boxes)] = labels
        pixels[flips] = pixels[flips, :, ::-1]
        boxes[flips, :, ::2] = 1 - boxes[flips, :, 2::-2]
        return Pictures(pixels, Objects(boxes, classes))  # type: ignore[arg-type]

    @functools.cached_property
    def _detect(self) -> Pass:
        blueprint, dtype = Blueprint(self.create_model), compute_type(self.config.runtime.precision)

        def detect(weights: Weights, pixels: UInt8[Array, "B H W 3"]) -> tuple:
            return blueprint.for_evaluation(weights).detect(pixels, dtype)[1:]

        return self.mesh.one_pass(detect, self.config.batch_size)

    def _outcomes(self, weights: Weights, pictures: Sequence[Annotated]) -> list[Outcome]:
        def read(chosen: Int[np.ndarray, " B"]) -> UInt8[np.ndarray, "B H W 3"]:
            return np.stack([self._pixels(pictures[i]) for i in chosen])

        each = zip(pictures, *self._detect(weights, read, len(pictures)), strict=True)
        return [Outcome(p.labels, Labels(boxes, kinds), sure) for p, boxes, kinds, sure in each]

    def _describe(self, classes: list[str], splits: Sequence[tuple[Dataset, str]]) -> Card:
        seen = {label for picture in self.pictures for label in picture.labels.classes}
        used = hashlib.sha256(" ".join(picture.image for picture in self.pictures).encode())
        data = {dataset.name: dataset.collection for dataset in self.datasets}
        return {
            "backbone": dataclasses.asdict(self.backbone.settings),
            "classes": classes,
            "classes_seen": [classes[label] for label in sorted(seen)],
            "data": data | {"its pictures": used.hexdigest()[:16]},
            "train_splits": [f"{dataset.title}/{split}" for dataset, split in splits],
        }

    def _report(
        self, workdir: Path, dataset: Dataset, split: str, step: int, outcomes: list[Outcome]
    ) -> None:
        precision = mean_average_precision(outcomes)
        trained_on = split in dataset.protocol.train_splits
        result = {
            "dataset": dataset.title,
            "split": split,
            "features": "pixels",
            "metric": f"recall at {self.settings.regions}",
            "score": recall(outcomes),
            "count": sum(len(outcome.truth.boxes) for outcome in outcomes),
            "by_type": {},
            "measures": {"mean average precision": precision},
            "model": "detector",
            "step": step,
            "train_splits": self.card["train_splits"],
            "seed": self.config.seed,
            "generated": dataset.generated,
            "trained_on_split": trained_on,
        }
        print(
            f"{dataset.title}/{split}: {result['count']:,} objects in {len(outcomes):,} pictures"
            f"{', generated data' * dataset.generated}"
            f"{', TRAINED ON THIS SPLIT' * trained_on}\n"
            f"  {result['metric']}: {result['score']:.2f}\n"
            f"  mean average precision: {precision:.2f}"
        )
        if runtime.is_first_process():
            record_result(workdir, result)

    def _draw(self, path: Path, pictures: Sequence[Annotated], outcomes: list[Outcome]) -> None:
        if runtime.is_first_process():
            images = [open_picture(picture.path or "") for picture in pictures[:DRAWN_PICTURES]]
            contact_sheet(images, outcomes[:DRAWN_PICTURES], self.card["classes"]).save(path)
            print(f"Boxes: {path}")
