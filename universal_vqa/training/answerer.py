"""An answering model together with all that gives its inputs and outputs meaning."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from universal_vqa.data.feature_store import Extractor, FeatureStore, Regions
from universal_vqa.data.vocabulary import Rows, Vocabulary
from universal_vqa.errors import UserError, choose
from universal_vqa.layers.mode import Mode, widen
from universal_vqa.layers.spatial import SPATIAL_CODES
from universal_vqa.models import model_class
from universal_vqa.models.interface import Batch, Model, Output, Sizes


@dataclasses.dataclass(frozen=True)
class Answerer:
    model: str
    settings: dict[str, Any]
    vocabulary: Vocabulary
    extractor: Extractor
    spatial_code: str
    levels: Sequence[int] = ()  # the grids of a pyramid that it looks at; by default all

    def __post_init__(self) -> None:
        grids = self.extractor.settings.get("grids", ())
        if not set(self.levels) <= set(grids):
            raise UserError(
                f"--config.levels asks for grids {list(self.levels)}, but these "
                f"{self.extractor.kind} features have {list(grids) or 'none'}. Extract a pyramid "
                "with --grids, in another --data_dir."
            )

    @classmethod
    def from_card(cls, card: dict[str, Any]) -> "Answerer":
        if "answerer" not in card:
            raise UserError(f"This run does not answer questions: it is {card['config']['task']}.")
        stored = card["answerer"]
        vocabulary, extractor = Vocabulary(**stored["vocabulary"]), Extractor(**stored["extractor"])
        return cls(**stored | {"vocabulary": vocabulary, "extractor": extractor})

    def as_card(self) -> dict[str, Any]:
        return {"answerer": dataclasses.asdict(self)}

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

    def create_model(self, rngs: nnx.Rngs) -> Model:
        model = model_class(self.model)
        return model(self.sizes, model.Settings(**self.settings), rngs=rngs)

    def batch(self, rows: Rows, regions: Regions, mode: Mode) -> Batch:
        features, boxes, mask = map(jnp.asarray, self.visible(regions))
        features = SPATIAL_CODES[self.spatial_code](features, boxes).astype(mode.dtype)
        return Batch(jnp.asarray(rows.tokens), jnp.asarray(rows.lengths), features, boxes, mask)

    def apply(self, model: Model, rows: Rows, regions: Regions, mode: Mode) -> Output:
        logits, internals = model(self.batch(rows, regions, mode), mode)
        return Output(widen(logits), internals)

    def check_features(self, store: FeatureStore) -> None:
        if store.extractor != self.extractor:
            raise UserError(
                f"The model takes features made by {self.extractor}, but {store.folder} holds "
                f"those of {store.extractor}. Extract the first kind, in another --data_dir."
            )
