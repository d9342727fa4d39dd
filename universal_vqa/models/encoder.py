"""The Encoder: Banerjee et al., "VQA with Annotation-Efficient Zero Shot Learning", section 4.

    x = [CLS] words [SEP] patches       one stream, each part with its position and its type
    x = layer(x), eight times           the same weights each time
    answer, match = heads on x[CLS];    a masked word = a head on its own slot

The paper gives the width, the depth and the sharing. The rest follows BERT and UNITER, which it
names as its models.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.errors import UserError
from universal_vqa.layers.dropout import Dropout
from universal_vqa.layers.linear import affine
from universal_vqa.layers.precision import upcast
from universal_vqa.layers.spatial import position_code
from universal_vqa.layers.transformer import LayerNorm, NormalLinear, TransformerLayer, gelu, normal
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Output, Sizes

CLS, SEP, MASK = -3, -2, -1  # tokens that are in no vocabulary
MAX_TOKENS = 62  # which leaves two of 64 positions for the markers
BERT_STD = 0.02


class Text(NamedTuple):
    tokens: Int[Array, "B T"]
    lengths: Int[Array, " B"]


class Patches(NamedTuple):
    states: Float[Array, "B N D"]
    mask: Bool[Array, "B N"]


class Encoder(nnx.Module):
    """A transformer over words and regions, whose layers share their weights.

    `position_codes` tells it where each patch lies, and `init_std` is the standard deviation of its
    first weights.
    """

    def __init__(
        self,
        sizes: Sizes,
        *,
        width: int = 768,
        heads: int = 12,
        layers: int = 8,
        position_codes: bool = True,
        dropout: float = 0.1,
        init_std: float = BERT_STD,
        rngs: nnx.Rngs,
    ):
        if width % heads or layers < 1:
            raise UserError("The Encoder needs a layer, and heads that divide its width.")
        self.layers, self.position_codes = layers, position_codes
        self.dropout = Dropout(dropout, rngs=rngs)
        linear = functools.partial(NormalLinear, init_std=init_std, rngs=rngs)
        norm = functools.partial(LayerNorm, rngs=rngs)

        self.words = WordTable(
            sizes.words, width, draw=nnx.initializers.normal(init_std), rngs=rngs
        )
        self.markers = normal(rngs, (3, width), init_std)
        self.positions = normal(rngs, (MAX_TOKENS + 2, width), BERT_STD)
        self.types = normal(rngs, (2, width), BERT_STD)
        self.text_norm, self.patch_norm = norm(width), norm(width)
        self.feature_projection, self.feature_norm = linear(sizes.features, width), norm(width)
        if position_codes:
            self.position_projection, self.position_norm = linear(7, width), norm(width)
        self.layer = TransformerLayer(width, heads, dropout, init_std=init_std, rngs=rngs)

        self.token_hidden, self.token_norm = linear(width, width), norm(width)
        self.token_bias = nnx.Param(jnp.zeros(sizes.words, jnp.float32))
        self.pooler, self.matcher = linear(width, width), linear(width, 2)
        self.hidden, self.hidden_norm = linear(width, 2 * width), norm(2 * width)
        self.classifier = linear(2 * width, sizes.answers)

    def __call__(self, batch: Batch) -> Output:
        return self.answer(Text(batch.tokens, batch.lengths), self.embed_image(batch))

    def embed_image(self, batch: Batch) -> Patches:
        x = self.feature_norm(self.feature_projection(batch.regions))
        x += self.types[1].astype(x.dtype)
        if self.position_codes:
            x += self.position_norm(
                self.position_projection(position_code(batch.boxes).astype(x.dtype))
            )
        return Patches(self.patch_norm(x), batch.region_mask)

    def answer(self, question: Text, patches: Patches) -> Output:
        z, attention = self._summarise(question, patches)
        logits = self.classifier(self.hidden_norm(gelu(self.hidden(z))))

        words = attention[..., 1 : 1 + question.tokens.shape[1]]
        words *= jnp.arange(words.shape[-1]) < question.lengths[:, None, None]
        regions = attention[..., -patches.mask.shape[1] :]
        return Output(
            logits, {"region_attention": _normalized(regions), "word_attention": _normalized(words)}
        )

    def itm_logits(self, caption: Text, patches: Patches) -> Float[Array, "B 2"]:
        return upcast(self.matcher(self._summarise(caption, patches)[0]))

    def mlm_logits(
        self, text: Text, slots: Int[Array, "B S"], patches: Patches
    ) -> Float[Array, "B S V"]:
        """Logits for the words at those places of the text."""
        x, _ = self._encode(text, patches, slots + 1)
        x = self.token_norm(gelu(self.token_hidden(x)))
        return upcast(affine([x], [self.words.vectors[...].T], self.token_bias[...]))

    def _summarise(
        self, text: Text, patches: Patches
    ) -> tuple[Float[Array, "B D"], Float[Array, "B H L"]]:
        x, attention = self._encode(text, patches, jnp.zeros_like(text.tokens[:, :1]))
        return jnp.tanh(self.pooler(x[:, 0])), attention[:, :, 0]

    def _encode(
        self, text: Text, patches: Patches, slots: Int[Array, "B S"]
    ) -> tuple[Float[Array, "B S D"], Float[Array, "B H S L"]]:
        if text.tokens.shape[1] > MAX_TOKENS:
            raise UserError(f"The Encoder reads {MAX_TOKENS} tokens. Lower --config.max_tokens.")
        tokens = jnp.pad(text.tokens, ((0, 0), (1, 1))).at[:, 0].set(CLS)
        places, end = jnp.arange(tokens.shape[1]), text.lengths[:, None] + 1
        tokens = jnp.where(places == end, SEP, tokens)
        words = jnp.where(tokens[..., None] < 0, self.markers[tokens], self.words.vectors[tokens])
        words = self.text_norm(words + self.positions[: len(places)] + self.types[0])

        x = jnp.concatenate([words.astype(patches.states.dtype), patches.states], 1)
        x = self.dropout(x)
        mask = jnp.concatenate([places <= end, patches.mask], 1)
        return self.layer.repeat(self.layers, x, mask, slots)


def _normalized(weights: Float[Array, "B H L"]) -> Float[Array, "B H L"]:
    return weights / jnp.maximum(weights.sum(-1, keepdims=True), 1e-30)
