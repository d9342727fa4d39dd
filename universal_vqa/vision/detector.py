"""Faster R-CNN: Ren, He, Girshick and Sun (NeurIPS 2015), as "Answer Them All!" uses it on CLEVR.

    maps                = the first stages of a ResNet
    objectness, offsets = a convolution over the maps, for each anchor    proposal network
    proposals           = the best moved anchors, after suppression
    features            = mean(last stage(RoIAlign(maps, proposal)))
    class, offsets      = two linear layers over the features             class 0 is background

An image's regions are its best few proposals, each with the box that its best class regresses.
Boxes are in pixels of the resized image until they leave. Every shape is static.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Float32, Int, UInt8
from PIL import Image

from universal_vqa.errors import UserError
from universal_vqa.layers.linear import Linear, uniform
from universal_vqa.layers.precision import upcast
from universal_vqa.vision.boxes import moved_by, nms
from universal_vqa.vision.interface import ABSENT, Found, RegionNetwork
from universal_vqa.vision.pictures import resized
from universal_vqa.vision.resnet import Maps, ResNet, ResNetSettings, convolve, stride_after
from universal_vqa.vision.sampling import roi_align

HEAD_OFFSET_UNITS = np.array([0.1, 0.1, 0.2, 0.2], np.float32)
TRAINING_OVERLAP = 0.7  # above which a proposal is suppressed
INITIAL_BOUND = 0.01 * 3**0.5  # for the paper's standard deviation of 0.01
MAY_BE_ZERO = ("frozen_stages", "only_objects")


@dataclasses.dataclass(frozen=True)
class DetectorSettings:
    image_width: int = 900
    image_height: int = 600
    trunk_stages: int = 3  # of the ResNet; the next one is the head
    frozen_stages: int = 1
    anchor_sizes: Sequence[int] = (64, 128, 256, 512)
    anchor_ratios: Sequence[float] = (0.5, 1.0, 2.0)
    proposal_width: int = 512
    roi_size: int = 7
    # In training, for each image.
    training_candidates: int = 12_000  # before suppression
    training_proposals: int = 2000  # after it
    sampled_anchors: int = 256
    sampled_proposals: int = 128
    # In extraction.
    candidates: int = 6000
    regions: int = 15
    region_overlap: float = 0.7
    only_objects: bool = False  # leave out the regions of background, and repeats

    def check(self, backbone: ResNetSettings) -> None:
        for key, value in dataclasses.asdict(self).items():
            if key not in MAY_BE_ZERO and not (np.size(value) and np.min(value) > 0):
                raise UserError(f"--config.network.{key} must be above zero, not {value}.")
        if self.trunk_stages >= len(backbone.depths):
            raise UserError(
                f"The backbone has {len(backbone.depths)} stages, and the head needs one of them. "
                "Lower --config.network.trunk_stages."
            )


class Guesses(NamedTuple):
    """What the proposal network says of each anchor."""

    objectness: Float[Array, "... A"]
    offsets: Float[Array, "... A 4"]


class Verdicts(NamedTuple):
    """What the head says of each proposal."""

    features: Float[Array, "... R D"]
    logits: Float[Array, "... R 1+K"]
    offsets: Float[Array, "... R K 4"]  # in `HEAD_OFFSET_UNITS`

    def offsets_for(self, classes: Int[Array, "... R"]) -> Float[Array, "... R 4"]:
        return jnp.take_along_axis(self.offsets, classes[..., None, None], -2)[..., 0, :]


class Detections(NamedTuple):
    """In order of objectness."""

    features: Float[Array, "B N D"]
    boxes: Float[Array, "B N 4"]  # as fractions of the image
    classes: Int[Array, "B N"]  # the best of the K, leaving background aside
    confidence: Float[Array, "B N"]
    foreground: Float[Array, "B N"]  # the chance that it is of any class


class FasterRcnn(RegionNetwork):
    def __init__(
        self, backbone: ResNetSettings, classes: int, settings: DetectorSettings, *, rngs: nnx.Rngs
    ):
        self.settings, self.stride = settings, stride_after(settings.trunk_stages)
        backbone = backbone.first_stages(settings.trunk_stages + 1)
        channels, self.width = backbone.widths[-2:]
        self.region_count = settings.regions
        hidden, shapes = settings.proposal_width, len(self._anchor_shapes())

        self.resnet = ResNet(backbone, settings.frozen_stages)
        self.window = uniform(rngs, (3, 3, channels, hidden), INITIAL_BOUND)
        self.window_bias = nnx.Param(jnp.zeros(hidden))
        self.objectness = Linear(hidden, shapes, bound=INITIAL_BOUND, rngs=rngs)
        self.anchor_offsets = Linear(hidden, 4 * shapes, bound=INITIAL_BOUND, rngs=rngs)
        self.classifier = Linear(self.width, 1 + classes, bound=INITIAL_BOUND, rngs=rngs)
        self.box_offsets = Linear(self.width, 4 * classes, bound=INITIAL_BOUND / 10, rngs=rngs)

    def trunk(self, pixels: UInt8[Array, "B H W 3"], dtype: DTypeLike) -> tuple[Maps, Guesses]:
        maps = self.resnet(pixels, dtype, self.settings.trunk_stages)
        hidden = nnx.relu(convolve(maps, self.window[...]) + self.window_bias[...].astype(dtype))
        hidden = upcast(hidden)  # half precision would tie many anchors and blur their boxes
        objectness = self.objectness(hidden).reshape(len(maps), -1)
        return maps, Guesses(objectness, self.anchor_offsets(hidden).reshape(len(maps), -1, 4))

    def propose(
        self, guesses: Guesses, training: bool
    ) -> tuple[Float[Array, "P 4"], Bool[Array, " P"]]:
        """One image's proposals, and which of them are more than filling."""
        settings = self.settings
        candidates, overlap, count = (
            (settings.training_candidates, TRAINING_OVERLAP, settings.training_proposals)
            if training
            else (settings.candidates, settings.region_overlap, settings.regions)
        )
        objectness, offsets = jax.lax.stop_gradient(guesses)
        scores, best = jax.lax.top_k(objectness, min(candidates, len(objectness)))
        boxes = moved_by(jnp.asarray(self.anchors())[best], offsets[best]).clip(0, self.corner())
        has_area = (boxes[:, 2:] - boxes[:, :2]).min(1) >= 1
        kept, survived = nms(boxes, jnp.where(has_area, scores, -jnp.inf), overlap, count)
        return boxes[kept], survived

    def head(self, maps: Maps, proposals: Float[Array, "B R 4"]) -> Verdicts:
        settings, batch = self.settings, proposals.shape[:2]
        crops = jax.vmap(roi_align, (0, 0, None))(maps, proposals / self.stride, settings.roi_size)
        crops = crops.reshape(-1, *crops.shape[2:])
        crops = self.resnet.through(crops, slice(settings.trunk_stages, None))
        features = upcast(crops).mean((1, 2)).reshape(*batch, -1)
        offsets = self.box_offsets(features).reshape(*batch, -1, 4)
        return Verdicts(features, self.classifier(features), offsets)

    def detect(self, pixels: UInt8[Array, "B H W 3"], dtype: DTypeLike) -> Detections:
        maps, guesses = self.trunk(pixels, dtype)
        proposals, _ = jax.vmap(self.propose, (0, None))(guesses, False)
        verdicts = self.head(maps, proposals)
        chances = jax.nn.softmax(verdicts.logits)[..., 1:]
        classes = chances.argmax(-1)
        boxes = moved_by(proposals, verdicts.offsets_for(classes) * HEAD_OFFSET_UNITS)
        boxes = (boxes / self.corner()).clip(0, 1)
        return Detections(verdicts.features, boxes, classes, chances.max(-1), chances.sum(-1))

    def pixels_seen(self) -> int:
        return self.settings.image_width * self.settings.image_height

    def fit(self, image: Image.Image) -> UInt8[np.ndarray, "H W 3"]:
        return resized(image, self.settings.image_width, self.settings.image_height)

    def regions(self, fitted: UInt8[Array, "B H W 3"], dtype: DTypeLike) -> Found:
        features, boxes, _, _, foreground = self.detect(fitted, dtype)
        if not self.settings.only_objects:
            return features, boxes
        return jax.vmap(self._objects)(features, boxes, foreground)

    def corner(self) -> Float32[np.ndarray, " 4"]:
        """What turns fractions of the image into pixels."""
        return np.array([self.settings.image_width, self.settings.image_height] * 2, np.float32)

    def anchors(self) -> Float32[np.ndarray, "A 4"]:
        """In the order of row, column and shape."""
        cells = np.ceil(self.corner()[:2] / self.stride)
        x, y = np.meshgrid(*((np.arange(count) + 0.5) * self.stride for count in cells))
        centres, half = np.stack([x, y], -1)[:, :, None], self._anchor_shapes() / 2
        return np.concatenate([centres - half, centres + half], -1, dtype="f4").reshape(-1, 4)

    def _objects(
        self, features: Float[Array, "N D"], boxes: Float[Array, "N 4"], chances: Float[Array, " N"]
    ) -> Found:
        """One region for each object, and the likeliest if there is none. The others lose their
        boxes."""
        scores = jnp.where(chances >= jnp.minimum(0.5, chances.max()), chances, -jnp.inf)
        kept, survived = nms(boxes, scores, self.settings.region_overlap, len(boxes))
        return features[kept], jnp.where(survived[:, None], boxes[kept], ABSENT)

    def _anchor_shapes(self) -> Float[np.ndarray, "S 2"]:
        sizes, ratios = self.settings.anchor_sizes, self.settings.anchor_ratios
        return np.array([(s / r**0.5, s * r**0.5) for s in sizes for r in ratios])
