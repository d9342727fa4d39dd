"""A region network with its weights: what `uvqa extract` and `answer()` both run."""

import hashlib
import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from universal_vqa import plugins
from universal_vqa.checkpoints.blip_files import BlipFiles
from universal_vqa.checkpoints.restore import Checkpoint, restore
from universal_vqa.checkpoints.siglip_files import SiglipFiles
from universal_vqa.checkpoints.specs import DetectorSpec
from universal_vqa.data.feature_store import Extractor
from universal_vqa.errors import UserError
from universal_vqa.layers.precision import activation_type, choose_precision, products_in
from universal_vqa.layers.state import ModelDef, split
from universal_vqa.parallel.mesh import Mesh
from universal_vqa.vision.attributes import Attributes
from universal_vqa.vision.backbone import read_backbone
from universal_vqa.vision.interface import Found, RegionNetwork
from universal_vqa.vision.pictures import Picture, open_picture
from universal_vqa.vision.pyramid import PYRAMIDS, PyramidSettings
from universal_vqa.vision.resnet import ResNet
from universal_vqa.vision.siglip import SiglipPyramid
from universal_vqa.vision.vit import Vit

DETECTOR_GEOMETRY = ("image_width", "image_height", "regions", "region_overlap")


def is_from_pixels(kind: str) -> bool:
    return kind in PIXEL_KINDS or plugins.is_plugin(kind)


class Extraction:
    def __init__(
        self,
        kind: str,
        origin: str,
        geometry: Mapping[str, Any],
        model_def: ModelDef,
        arrays: Mapping[str, Any],
        precision: str = "",
    ):
        """`geometry` can name the `weights`. Otherwise their digest is that of the arrays.
        `precision` is that of the kernels, if they have been rounded already."""
        self.model_def, self.arrays = model_def, jax.device_get(dict(arrays))
        self.network: RegionNetwork = model_def.abstract
        # A ResNet's features move by 5% in bfloat16, so they would depend on the device.
        allowed = activation_type("auto") if self.network.allows_bfloat16 else "float32"
        settings = {"weights": geometry.get("weights") or _digest(self.arrays), **geometry}
        self.extractor = Extractor(kind, self.network.width, settings, origin, precision or allowed)

    @classmethod
    def of_pyramid(cls, kind: str, origin: str, settings: PyramidSettings) -> Extraction:
        backbone = read_backbone(origin)
        model_def = ModelDef(lambda _: PYRAMIDS[kind](ResNet(backbone.settings), settings))
        arrays = {f"resnet.{path}": array for path, array in backbone.arrays.items()}
        geometry = {"grids": list(settings.grids), "size": settings.size}
        return cls(kind, backbone.origin, geometry, model_def, arrays)

    @classmethod
    def of_detector(cls, kind: str, workdir: Path, checkpoint: Checkpoint) -> Extraction:
        spec, model_def = checkpoint.spec, checkpoint.model_def
        arrays = checkpoint.weights.evaluated
        geometry = {key: getattr(spec.settings, key) for key in DETECTOR_GEOMETRY}
        geometry |= {"only_objects": True} if spec.settings.only_objects else {}
        if kind == "attributes":
            model_def = ModelDef(lambda rngs: Attributes(spec.create_model(rngs), spec.classes))
            arrays = {f"detector.{path}": array for path, array in arrays.items()}
        return cls(kind, str(workdir.resolve()), geometry, model_def, arrays)

    @classmethod
    def of_network(
        cls, make: Callable[..., Any], kind: str, origin: str, settings: Mapping[str, Any]
    ) -> Extraction:
        """`make` gives a `RegionNetwork`, from `--from` if given and the settings' options."""
        origin = str(Path(origin).resolve()) if origin and Path(origin).exists() else origin
        options = settings["options"]
        network = make(*([origin] if origin else []), **options)
        if not isinstance(network, RegionNetwork):
            raise UserError(f"The extractor {kind} must make a universal_vqa.RegionNetwork.")
        params, stats = split(network)
        model_def = ModelDef(lambda _: nnx.clone(network))
        return cls(kind, origin, {"options": dict(options)}, model_def, params | stats)

    @classmethod
    def of_kind(cls, kind: str, origin: str, settings: Mapping[str, Any]) -> Extraction:
        """`settings` are as an `Extractor` records them."""
        if kind in PIXEL_KINDS:
            return PIXEL_KINDS[kind](kind, origin, settings)
        return cls.of_network(plugins.find({}, kind, "extractor"), kind, origin, settings)

    @classmethod
    def matching(cls, extractor: Extractor, origin: str = "") -> Extraction:
        """The one that made those features. `origin` says where its weights have moved."""
        origin = origin or extractor.origin
        found = cls.of_kind(extractor.kind, origin, extractor.settings)
        if found.extractor != extractor:
            raise UserError(f"{origin} does not hold the weights that made the run's features.")
        return found

    def fit(self, picture: Picture | bytes) -> Any:
        source = io.BytesIO(picture) if isinstance(picture, bytes) else picture
        return self.network.fit(open_picture(source, self.network.enough_side))

    def on(self, devices: Sequence[jax.Device]) -> Runner:
        return Runner(self.model_def, self.arrays, devices, self.extractor.precision)


def _pyramid(kind: str, origin: str, settings: Mapping[str, Any]) -> Extraction:
    return Extraction.of_pyramid(kind, origin, PyramidSettings(settings["grids"], settings["size"]))


def _detector(kind: str, origin: str, settings: Mapping[str, Any]) -> Extraction:
    return Extraction.of_detector(kind, Path(origin), restore(Path(origin), DetectorSpec))


def _blip(kind: str, origin: str, settings: Mapping[str, Any]) -> Extraction:
    files, precision = BlipFiles(origin), choose_precision("auto")
    model_def, arrays = ModelDef(lambda _: Vit(files.vit)), files.tower_arrays(precision)
    return Extraction(kind, files.origin, files.extractor.settings, model_def, arrays, precision)


def _siglip(kind: str, origin: str, settings: Mapping[str, Any]) -> Extraction:
    files, precision, grids = SiglipFiles(origin), choose_precision("auto"), settings["grids"]
    model_def = ModelDef(lambda _: SiglipPyramid(files.vit, grids))
    geometry, arrays = (
        {"weights": files.digest, "grids": list(grids)},
        files.tower_arrays(precision),
    )
    return Extraction(kind, files.origin, geometry, model_def, arrays, precision)


# What makes each kind from its origin and settings. Any `RegionNetwork` can join as
# `functools.partial(Extraction.of_network, make)`.
PIXEL_KINDS: dict[str, Callable[[str, str, Mapping[str, Any]], Extraction]] = {
    "pyramid": _pyramid,
    "pooled_pyramid": _pyramid,
    "detector": _detector,
    "attributes": _detector,
    "siglip": _siglip,
    "blip": _blip,
}


def compile_regions(mesh: Mesh, model_def: ModelDef, dtype: str) -> Any:
    """Each device runs the whole network on its own pictures, loops over them included."""

    def regions(arrays: dict[str, Any], fitted: Any) -> Found:
        with products_in(dtype):
            features, boxes = model_def.build(arrays).regions(fitted, dtype)
        return features.astype(jnp.float16), boxes

    whole, rows = mesh.replicated.spec, mesh.sharded.spec
    specs: dict = {"in_specs": (whole, rows), "out_specs": rows}
    divided = jax.shard_map(regions, mesh=mesh.mesh, check_vma=False, **specs)
    return mesh.jit(divided, out_shardings=mesh.sharded)


class Runner:
    """Divides each batch among some of this process's devices."""

    def __init__(
        self, model_def: ModelDef, arrays: dict[str, Any], devices: Sequence[jax.Device], dtype: str
    ):
        self._mesh = Mesh(devices)
        self._arrays = jax.device_put(arrays, self._mesh.replicated)
        self._regions = compile_regions(self._mesh, model_def, dtype)

    def __call__(self, fitted: Sequence[Any]) -> Found:
        """Features as they are stored, and boxes. It does not wait for them."""
        batch = jax.tree.map(lambda *parts: np.stack(parts), *fitted)
        return self._regions(self._arrays, jax.device_put(batch, self._mesh.sharded))


def _digest(arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for path in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[path], "<f4").data)
    return digest.hexdigest()[:16]
