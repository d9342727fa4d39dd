"""A region network with its weights: what `uvqa extract` and `answer()` both run."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from universal_vqa.data.feature_store import Extractor
from universal_vqa.errors import UserError
from universal_vqa.training.detection import detector_creator
from universal_vqa.training.mesh import AXIS, DIVIDED, WHOLE, compute_type
from universal_vqa.training.trained import Trained, restore
from universal_vqa.training.weights import Blueprint
from universal_vqa.vision.backbone import read_backbone
from universal_vqa.vision.interface import Found, RegionNetwork
from universal_vqa.vision.pictures import Picture, open_picture
from universal_vqa.vision.pyramid import PYRAMIDS, PyramidSettings
from universal_vqa.vision.resnet import ResNet

PIXEL_KINDS = (*PYRAMIDS, "detector")
DETECTOR_GEOMETRY = ("image_width", "image_height", "regions", "region_overlap")


class Extraction:
    def __init__(
        self,
        kind: str,
        origin: str,
        geometry: Mapping[str, Any],
        blueprint: Blueprint,
        arrays: Mapping[str, Any],
    ):
        self.blueprint, self.arrays = blueprint, jax.device_get(dict(arrays))
        self.network: RegionNetwork = blueprint.build(blueprint.params, blueprint.stats)
        settings = {"weights": _digest(self.arrays), **geometry}
        self.extractor = Extractor(kind, self.network.width, settings, origin)

    @classmethod
    def of_pyramid(cls, kind: str, origin: str, settings: PyramidSettings) -> "Extraction":
        backbone = read_backbone(origin)
        blueprint = Blueprint(lambda _: PYRAMIDS[kind](ResNet(backbone.settings), settings))
        arrays = {f"resnet.{path}": array for path, array in backbone.arrays.items()}
        geometry = {"grids": list(settings.grids), "size": settings.size}
        return cls(kind, backbone.origin, geometry, blueprint, arrays)

    @classmethod
    def of_detector(cls, workdir: Path, trained: Trained) -> "Extraction":
        card, _, blueprint, weights = trained
        geometry = {key: card["config"]["network"][key] for key in DETECTOR_GEOMETRY}
        return cls("detector", str(workdir.resolve()), geometry, blueprint, weights.evaluated)

    @classmethod
    def matching(cls, extractor: Extractor, origin: str = "") -> "Extraction":
        """The one that made those features. `origin` says where its weights have moved."""
        origin, settings = origin or extractor.origin, extractor.settings
        if extractor.kind == "detector":
            found = cls.of_detector(Path(origin), restore(Path(origin), creator=detector_creator))
        else:
            geometry = PyramidSettings(settings["grids"], settings["size"])
            found = cls.of_pyramid(extractor.kind, origin, geometry)
        if found.extractor != extractor:
            raise UserError(f"{origin} does not hold the weights that made the run's features.")
        return found

    def fit(self, picture: Picture) -> Any:
        return self.network.fit(open_picture(picture))

    def on(self, devices: Sequence[jax.Device]) -> "Runner":
        return Runner(self.blueprint, self.arrays, devices)


class Runner:
    """Divides each batch among some of this process's devices."""

    def __init__(self, blueprint: Blueprint, arrays: dict[str, Any], devices: Sequence[jax.Device]):
        def regions(arrays: dict[str, Any], fitted: Any) -> Found:
            features, boxes = blueprint.build(arrays, {}).regions(fitted, compute_type("auto"))
            return features.astype(jnp.float16), boxes

        mesh = jax.sharding.Mesh(np.array(devices), (AXIS,))
        self._arrays = jax.device_put(arrays, jax.NamedSharding(mesh, WHOLE))
        self._divided = jax.NamedSharding(mesh, DIVIDED)
        specs: dict = {"in_specs": (WHOLE, DIVIDED), "out_specs": DIVIDED}
        self._regions = jax.jit(jax.shard_map(regions, mesh=mesh, check_vma=False, **specs))

    def __call__(self, fitted: Sequence[Any]) -> Found:
        """Features as they are stored, and boxes. It does not wait for them."""
        batch = jax.tree.map(lambda *parts: np.stack(parts), *fitted)
        return self._regions(self._arrays, jax.device_put(batch, self._divided))


def _digest(arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for path in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[path], "<f4").data)
    return digest.hexdigest()[:16]
