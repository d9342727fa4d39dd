import math

import jax
import numpy as np
from flax import nnx

from universal_vqa.layers.state import ModelDef
from universal_vqa.models.encoder import CLS, MASK, SEP, Encoder, Text
from universal_vqa.models.interface import Batch, Sizes

HEADS, LAYERS = 2, 3


def test_parameter_count():
    # BERT's 30,522 pieces include the three markers, which here are never predicted.
    sizes = Sizes(words=30_519, features=2048, answers=3129)
    params = ModelDef(lambda rngs: Encoder(sizes, rngs=rngs)).params
    assert sum(array.size for array in params.values()) == 39_373_685 - 3


class Plain:
    """The equations for one example, with every slot computed in every layer."""

    def __init__(self, params):
        self.p = {name: np.float64(array) for name, array in params.items()}

    def linear(self, name, x):
        return x @ self.p[f"{name}.kernels.0"] + self.p[f"{name}.bias"]

    def norm(self, name, x):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * self.p[f"{name}.norm.scale"] + self.p[f"{name}.norm.bias"]

    def gelu(self, x):
        return x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2

    def states(self, tokens, regions, boxes):
        p, sides = self.p, boxes[:, 2:] - boxes[:, :2]
        words = np.concatenate([p["words.vectors"], p["markers"]])[[CLS, *tokens, SEP]]
        text = self.norm("text_norm", words + p["positions"][: len(words)] + p["types"][0])
        code = np.column_stack([boxes, sides, sides.prod(1)])
        look = self.norm("feature_norm", self.linear("feature_projection", regions))
        place = self.norm("position_norm", self.linear("position_projection", code))
        x = np.concatenate([text, self.norm("patch_norm", look + place + p["types"][1])])
        for _ in range(LAYERS):
            q, k, v = (
                np.stack(np.split(self.linear(f"layer.{name}", x), HEADS, 1))
                for name in ("query", "key", "value")
            )
            weights = np.exp(q @ k.mT / q.shape[-1] ** 0.5)
            mixed = np.hstack(weights / weights.sum(-1, keepdims=True) @ v)
            x = self.norm("layer.attention_norm", x + self.linear("layer.merge", mixed))
            wide = self.gelu(self.linear("layer.expand", x))
            x = self.norm("layer.output_norm", x + self.linear("layer.contract", wide))
        return x


def test_every_head_follows_the_equations():
    settings = {"width": 8, "heads": HEADS, "layers": LAYERS}
    model_def = ModelDef(lambda rngs: Encoder(Sizes(9, 5, 4), **settings, rngs=nnx.Rngs(0)))
    rng = np.random.default_rng(0)
    params = {k: np.float32(rng.normal(0, 0.7, x.shape)) for k, x in model_def.params.items()}
    regions, boxes = rng.random((1, 4, 5), np.float32), rng.random((1, 4, 4), np.float32)
    tokens, mask = np.array([[3, MASK, 7, 5]]), np.array([[True, True, True, False]])

    @jax.jit
    def run(params, batch):
        model = model_def.build(params)
        text, patches = Text(batch.tokens, batch.lengths), model.embed_image(batch)
        filled = model.mlm_logits(text, np.array([[1]]), patches)
        return model(batch).logits[0], model.itm_logits(text, patches)[0], filled[0, 0]

    plain = Plain(params)
    x = plain.states(tokens[0, :3], regions[0, :3], boxes[0, :3])
    z = np.tanh(plain.linear("pooler", x[0]))
    hidden = plain.norm("hidden_norm", plain.gelu(plain.linear("hidden", z)))
    word = plain.norm("token_norm", plain.gelu(plain.linear("token_hidden", x[2])))
    expected = (
        plain.linear("classifier", hidden),
        plain.linear("matcher", z),
        plain.p["words.vectors"] @ word + plain.p["token_bias"],
    )
    actual = run(params, Batch(tokens, np.array([3]), regions, boxes, mask))
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
