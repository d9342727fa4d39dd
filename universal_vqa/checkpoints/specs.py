"""What a checkpoint must say for its network to be built again, and for its inputs and outputs to
have meaning."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from universal_vqa.data.feature_store import Extractor, Regions
from universal_vqa.data.vocabulary import Rows, Vocabulary
from universal_vqa.errors import UserError, choose
from universal_vqa.layers.precision import upcast
from universal_vqa.layers.spatial import SPATIAL_CODES
from universal_vqa.models import model_class
from universal_vqa.models.interface import Batch, Output, Sizes
from universal_vqa.text.t5 import T5, T5Settings
from universal_vqa.vision.detector import DetectorSettings, FasterRcnn
from universal_vqa.vision.resnet import ResNetSettings


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """A model that answers questions."""

    model: str
    settings: dict[str, Any]
    vocabulary: Vocabulary
    extractor: Extractor
    spatial_code: str
    levels: Sequence[int] = ()  # the grids of a pyramid that it looks at; by default all
    softmax: bool = False  # whether its loss made the answers compete, or judged each by itself

    def __post_init__(self) -> None:
        grids = self.extractor.settings.get("grids", ())
        if not set(self.levels) <= set(grids):
            raise UserError(
                f"--config.levels asks for grids {list(self.levels)}, but these "
                f"{self.extractor.kind} features have {list(grids) or 'none'}. Extract a pyramid "
                "with --grids, and name it with --config.features."
            )

    @functools.cached_property
    def sizes(self) -> Sizes:
        code = choose(SPATIAL_CODES, self.spatial_code, "spatial code")
        region = jax.eval_shape(lambda: code(jnp.zeros(self.extractor.width), jnp.zeros(4)))
        return Sizes(len(self.vocabulary.words), region.size, len(self.vocabulary.answers))

    def visible(self, regions: Regions) -> Regions:
        """Those of the stored regions that the model is given."""
        if not self.levels:
            return regions
        grids = np.array(self.extractor.settings["grids"])
        (chosen,) = np.isin(grids, self.levels).repeat(grids**2).nonzero()
        return Regions(*(field[:, chosen] for field in regions))

    def create_model(self, rngs: nnx.Rngs, sizes: Sizes | None = None) -> nnx.Module:
        return model_class(self.model)(sizes or self.sizes, **self.settings, rngs=rngs)

    def batch(self, rows: Rows, regions: Regions, dtype: DTypeLike = jnp.float32) -> Batch:
        features, boxes, mask = map(jnp.asarray, self.visible(regions))
        features = SPATIAL_CODES[self.spatial_code](features, boxes).astype(dtype)
        return Batch(jnp.asarray(rows.tokens), jnp.asarray(rows.lengths), features, boxes, mask)

    def apply(self, model: Any, batch: Batch) -> Output:
        """A model may also return its logits alone."""
        output = model(batch)
        logits, internals = output if isinstance(output, Output) else Output(output)
        if (found := jnp.shape(logits)) != (wanted := (len(batch.tokens), self.sizes.answers)):
            raise UserError(f"{self.model} must give logits of shape {wanted}, not {found}.")
        return Output(upcast(logits), internals)


@dataclasses.dataclass(frozen=True)
class DetectorSpec:
    backbone: ResNetSettings
    settings: DetectorSettings
    classes: list[str]
    classes_seen: list[str]

    def create_model(self, rngs: nnx.Rngs) -> FasterRcnn:
        return FasterRcnn(self.backbone, len(self.classes), self.settings, rngs=rngs)


@dataclasses.dataclass(frozen=True)
class RewriterSpec:
    settings: T5Settings
    tokenizer: str  # as JSON

    def create_model(self, rngs: nnx.Rngs) -> T5:
        return T5(self.settings, rngs=rngs)
