"""The Encoder: Banerjee et al., "VQA with Annotation-Efficient Zero Shot Learning", section 4.

    x = [CLS] words [SEP] patches       one stream, each part with its position and its type
    x = layer(x), eight times           the same weights each time
    answer, match = heads on x[CLS];    a masked word = a head on its own slot

The paper gives the width, the depth and the sharing. The rest follows BERT and UNITER, which it
names as its models.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.errors import UserError
from universal_vqa.layers.linear import affine
from universal_vqa.layers.mode import Mode, widen
from universal_vqa.layers.spatial import position_code
from universal_vqa.layers.transformer import LayerNorm, NormalLinear, TransformerLayer, gelu, normal
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Model, Output, Recipe, Sizes

CLS, SEP, MASK = -3, -2, -1  # tokens that are in no vocabulary
MAX_TOKENS = 62  # which leaves two of 64 positions for the markers
BERT_SPREAD = 0.02


@dataclasses.dataclass(frozen=True)
class EncoderSettings:
    width: int = 768
    heads: int = 12
    layers: int = 8
    position_codes: bool = True  # of the patches
    dropout: float = 0.1
    spread: float = BERT_SPREAD  # the standard deviation of the first weights


RECIPE = Recipe(
    # The paper's recipe for learning from labels.
    published={
        "epochs": 10,
        "batch_size": 32,
        "optimizer.name": "adam",
        "optimizer.rate": 5e-5,
        "optimizer.clip": 1.0,
        "schedule.warmup": 0.1,
        "word_pieces": "google-bert/bert-base-uncased",
        "spatial_code": "none",  # it embeds the boxes itself
    },
    narrow={
        "network.width": 48,
        "network.heads": 4,
        "network.layers": 2,
        "network.dropout": 0.0,
        "network.spread": 0.15,  # from less, attention stays even and never finds an object
        "optimizer.name": "adam",
        "optimizer.rate": 2e-3,
        "optimizer.clip": 1.0,
        "spatial_code": "none",
    },
    demo={"network.position_codes": False},  # scene features hold their own boxes
    ablations={"no_position_codes": {"network.position_codes": False}},
)


class Text(NamedTuple):
    tokens: Int[Array, "B T"]
    lengths: Int[Array, " B"]


class Patches(NamedTuple):
    states: Float[Array, "B N D"]
    mask: Bool[Array, "B N"]


class Encoder(Model):
    Settings, recipe = EncoderSettings, RECIPE

    def __init__(self, sizes: Sizes, settings: EncoderSettings, *, rngs: nnx.Rngs):
        self.settings, width, spread = settings, settings.width, settings.spread
        if width % settings.heads or settings.layers < 1:
            raise UserError("The Encoder needs a layer, and heads that divide its width.")
        linear = functools.partial(NormalLinear, spread=spread, rngs=rngs)
        norm = functools.partial(LayerNorm, rngs=rngs)

        self.words = WordTable(sizes.words, width, draw=nnx.initializers.normal(spread), rngs=rngs)
        self.markers = normal(rngs, (3, width), spread)
        self.positions = normal(rngs, (MAX_TOKENS + 2, width), BERT_SPREAD)
        self.types = normal(rngs, (2, width), BERT_SPREAD)
        self.text_norm, self.patch_norm = norm(width), norm(width)
        self.look, self.look_norm = linear(sizes.features, width), norm(width)
        if settings.position_codes:
            self.place, self.place_norm = linear(7, width), norm(width)
        self.layer = TransformerLayer(
            width, settings.heads, settings.dropout, spread=spread, rngs=rngs
        )

        self.token_hidden, self.token_norm = linear(width, width), norm(width)
        self.token_bias = nnx.Param(jnp.zeros(sizes.words, jnp.float32))
        self.pooler, self.matcher = linear(width, width), linear(width, 2)
        self.hidden, self.hidden_norm = linear(width, 2 * width), norm(2 * width)
        self.classifier = linear(2 * width, sizes.answers)

    def __call__(self, batch: Batch, mode: Mode) -> Output:
        return self.answer(Text(batch.tokens, batch.lengths), self.see(batch, mode), mode)

    def see(self, batch: Batch, mode: Mode) -> Patches:
        x = self.look_norm(self.look(batch.regions)) + self.types[1].astype(mode.dtype)
        if self.settings.position_codes:
            x += self.place_norm(self.place(position_code(batch.boxes).astype(mode.dtype)))
        return Patches(self.patch_norm(x), batch.region_mask)

    def answer(self, question: Text, patches: Patches, mode: Mode) -> Output:
        z, attention = self._summarise(question, patches, mode)
        logits = self.classifier(self.hidden_norm(gelu(self.hidden(z))))

        words = attention[..., 1 : 1 + question.tokens.shape[1]]
        words *= jnp.arange(words.shape[-1]) < question.lengths[:, None, None]
        regions = attention[..., -patches.mask.shape[1] :]
        return Output(
            logits, {"region_attention": _share(regions), "word_attention": _share(words)}
        )

    def match(self, caption: Text, patches: Patches, mode: Mode) -> Float[Array, "B 2"]:
        return widen(self.matcher(self._summarise(caption, patches, mode)[0]))

    def fill(
        self, text: Text, slots: Int[Array, "B S"], patches: Patches, mode: Mode
    ) -> Float[Array, "B S V"]:
        """Logits for the words at those places of the text."""
        x, _ = self._encode(text, patches, slots + 1, mode)
        x = self.token_norm(gelu(self.token_hidden(x)))
        return widen(affine([x], [self.words(mode).T], self.token_bias[...]))

    def _summarise(
        self, text: Text, patches: Patches, mode: Mode
    ) -> tuple[Float[Array, "B D"], Float[Array, "B H L"]]:
        x, attention = self._encode(text, patches, jnp.zeros_like(text.tokens[:, :1]), mode)
        return jnp.tanh(self.pooler(x[:, 0])), attention[:, :, 0]

    def _encode(
        self, text: Text, patches: Patches, slots: Int[Array, "B S"], mode: Mode
    ) -> tuple[Float[Array, "B S D"], Float[Array, "B H S L"]]:
        if text.tokens.shape[1] > MAX_TOKENS:
            raise UserError(f"The Encoder reads {MAX_TOKENS} tokens. Lower --config.max_tokens.")
        tokens = jnp.pad(text.tokens, ((0, 0), (1, 1))).at[:, 0].set(CLS)
        places, end = jnp.arange(tokens.shape[1]), text.lengths[:, None] + 1
        tokens = jnp.where(places == end, SEP, tokens)
        words = jnp.where(tokens[..., None] < 0, self.markers[tokens], self.words.vectors[tokens])
        words = self.text_norm(words + self.positions[: len(places)] + self.types[0])

        x = jnp.concatenate([words.astype(mode.dtype), patches.states], 1)
        x = mode.dropout(x, self.settings.dropout)
        mask = jnp.concatenate([places <= end, patches.mask], 1)
        return self.layer.repeat(self.settings.layers, x, mask, slots, mode)


def _share(weights: Float[Array, "B H L"]) -> Float[Array, "B H L"]:
    return weights / jnp.maximum(weights.sum(-1, keepdims=True), 1e-30)
