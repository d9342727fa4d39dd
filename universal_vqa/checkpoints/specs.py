"""What a checkpoint must say for its network to be built again, and for its inputs and outputs to
have meaning."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.data.feature_store import Extractor, Regions
from universal_vqa.data.vocabulary import Rows, Vocabulary
from universal_vqa.errors import UserError, choose
from universal_vqa.layers.precision import upcast
from universal_vqa.layers.spatial import LEFT_TO_RIGHT, SPATIAL_CODES, order_on_floor
from universal_vqa.layers.state import Arrays
from universal_vqa.models import model_class
from universal_vqa.models.interface import Batch, Output, Sizes
from universal_vqa.text.t5 import T5, T5Settings
from universal_vqa.vision.detector import DetectorSettings, FasterRcnn
from universal_vqa.vision.resnet import ResNetSettings


class Ranking(NamedTuple):
    answers: Int[Array, "B K ..."]  # the best first, in the form that `spell` takes
    scores: Float[Array, "B K"]
    output: Output


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """A model that answers questions by scoring a list of answers. `BlipSpec` writes them."""

    is_pretrained: ClassVar[bool] = False

    model: str
    settings: dict[str, Any]
    vocabulary: Vocabulary
    extractor: Extractor
    spatial_code: str
    levels: Sequence[int] = ()  # the grids of a pyramid that it looks at; by default all
    sort_regions: bool = False
    softmax: bool = False  # whether its loss made the answers compete, or judged each by itself
    without: str = ""  # "image" or "question": the input that it is never shown

    def __post_init__(self) -> None:
        if self.without not in ("", "image", "question"):
            raise UserError(f"--config.without takes image or question, not {self.without!r}.")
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
        """Those of the stored regions that the model is given, in the order that it reads them."""
        if self.levels:
            grids = np.array(self.extractor.settings["grids"])
            (chosen,) = np.isin(grids, self.levels).repeat(grids**2).nonzero()
            regions = Regions(*(field[:, chosen] for field in regions))
        if self.sort_regions:
            boxes, mask = jnp.asarray(regions.boxes), jnp.asarray(regions.mask)
            order = order_on_floor(boxes, mask, LEFT_TO_RIGHT)
            regions = jax.tree.map(lambda field: jax.vmap(operator.getitem)(field, order), regions)
        return regions

    def create_model(self, rngs: nnx.Rngs, sizes: Sizes | None = None) -> nnx.Module:
        return model_class(self.model)(sizes or self.sizes, **self.settings, rngs=rngs)

    def batch(self, rows: Rows, regions: Regions, dtype: DTypeLike = jnp.float32) -> Batch:
        features, boxes, mask = map(jnp.asarray, self.visible(regions))
        tokens, lengths = jnp.asarray(rows.tokens), jnp.asarray(rows.lengths)
        if self.without == "image":  # one blank region, as even their number says something
            features, mask = jnp.zeros_like(features), jnp.zeros_like(mask).at[:, 0].set(True)
            boxes = jnp.zeros_like(boxes).at[..., 2:].set(1)
        if self.without == "question":  # one unknown word
            tokens = jnp.zeros_like(tokens).at[:, 0].set(self.vocabulary.unknown_id)
            lengths = jnp.ones_like(lengths)
        features = SPATIAL_CODES[self.spatial_code](features, boxes).astype(dtype)
        return Batch(tokens, lengths, features, boxes, mask)

    def understands(self, rows: Rows) -> Bool[np.ndarray, " Q"]:
        """Whether it knows at least half of each question's words."""
        is_read = np.arange(rows.tokens.shape[1]) < rows.lengths[:, None]
        words = (self._begins_word[rows.tokens] & is_read).cumsum(1, dtype=np.int16)
        last_strange = np.maximum.accumulate(words * (self._is_strange[rows.tokens] & is_read), 1)
        return 2 * np.count_nonzero(np.diff(last_strange, prepend=0), 1) <= words[:, -1]

    def apply(self, model: Any, batch: Batch) -> Output:
        """A model may also return its logits alone."""
        output = model(batch)
        logits, internals = output if isinstance(output, Output) else Output(output)
        if (found := jnp.shape(logits)) != (wanted := (len(batch.tokens), self.sizes.answers)):
            raise UserError(f"{self.model} must give logits of shape {wanted}, not {found}.")
        return Output(upcast(logits), internals)

    def read_frozen(self, precision: str, origin: str = "") -> Arrays:
        """The pretrained arrays that its run does not store. `origin` is where they have moved."""
        return {}

    def assemble(self, model: Any, frozen: Arrays, precision: str) -> Any:
        """The whole network, from what the run stores and those."""
        return model

    def trim(self, rows: Rows, exact: bool = True) -> Rows:
        """Without padding that only costs time. Unless `exact`, there are few widths to compile."""
        return rows

    def scores(self, logits: Float[Array, "B A"]) -> Float[Array, "B A"]:
        return jax.nn.softmax(logits) if self.softmax else jax.nn.sigmoid(logits)

    def rank(self, model: Any, batch: Batch, top: int) -> Ranking:
        output = self.apply(model, batch)
        _, best = jax.lax.top_k(output.logits, min(top, self.sizes.answers))
        return Ranking(best, jnp.take_along_axis(self.scores(output.logits), best, 1), output)

    def weigh(self, model: Any, batch: Batch, answers: Int[Array, "C ..."]) -> Float[Array, "B C"]:
        """The logarithm of each answer's score, give or take a constant."""
        logits = self.apply(model, batch).logits[:, answers]
        return logits if self.softmax else jax.nn.log_sigmoid(logits)

    def encode_answers(self, texts: Sequence[str]) -> Int[np.ndarray, "C ..."]:
        ids = self.vocabulary.answer_ids
        if unknown := [text for text in texts if text not in ids and text.lower() not in ids]:
            known = ", ".join(self.vocabulary.answers[:8])
            raise UserError(f"This run cannot answer {unknown[0]!r}. It knows such as: {known}.")
        return np.array([ids[text if text in ids else text.lower()] for text in texts], np.int32)

    def spell(self, answer: Int[np.ndarray, "..."]) -> str:
        return self.vocabulary.answers[int(answer)]

    @functools.cached_property
    def _begins_word(self) -> Bool[np.ndarray, " V"]:
        tokens = self.vocabulary.words
        return np.array([any(map(str.isalnum, t)) and not t.startswith("##") for t in tokens])

    @functools.cached_property
    def _is_strange(self) -> Bool[np.ndarray, " V"]:
        """The tokens that make a word unknown."""
        return np.arange(len(self.vocabulary.words)) == self.vocabulary.unknown_id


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
