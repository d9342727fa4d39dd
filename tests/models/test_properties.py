"""What holds for every model, whatever its weights."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from universal_vqa.layers.state import ModelDef, split
from universal_vqa.layers.weight_norm import assume_norms, measure_norms
from universal_vqa.models import MODELS, default_settings
from universal_vqa.models.interface import Batch, Sizes

SIZES = Sizes(words=12, features=6, answers=5)
TINY = {
    "ramen": {"projection_width": 8, "aggregator_width": 6, "classifier_width": 10},
    "updn": {"width": 8},
    "ban": {"width": 8, "attention_width": 12, "glimpses": 2},
    "qcg": {"width": 8, "edge_width": 6, "kernels": 2, "neighbours": 4, "classifier_width": 12},
    "mac": {"steps": 2},
    "rn": {"pair_widths": (8, 8), "head_widths": (10,)},
    "encoder": {"width": 8, "heads": 2, "layers": 3},
}
# Padding takes the regions past the ten that BAN's counter looks at. Some images have fewer than
# QCG's neighbours, and the first example is one word about one region.
LENGTHS, REGIONS = np.array([1, 5, 3, 2, 4, 5]), np.array([1, 7, 3, 5, 7, 4])
TIGHT, ROOMY = (5, 7), (8, 12)
SEEDS = np.arange(len(LENGTHS), dtype=np.uint32)
CLOSE = {"atol": 2e-5, "rtol": 1e-3}

quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def noise(seed, tokens, regions):
    rng, rows = np.random.default_rng(seed), len(LENGTHS)
    return Batch(
        rng.integers(2, SIZES.words, (rows, tokens)),
        LENGTHS,
        rng.standard_normal((rows, regions, SIZES.features), np.float32),
        np.sort(rng.random((rows, regions, 2, 2), np.float32), 2).reshape(rows, regions, 4),
        np.arange(regions) < REGIONS[:, None],
    )


def examples(shape, *, blank=False):
    """The same examples at any padded size. The padding is zeros, or else looks like data."""
    real, batch = noise(0, *TIGHT), noise(1, *shape)
    for field, counts in [("tokens", LENGTHS), ("regions", REGIONS), ("boxes", REGIONS)]:
        padded = getattr(batch, field)
        padded *= not blank
        for row, count in enumerate(counts):
            padded[row, :count] = getattr(real, field)[row, :count]
    return batch


class Subject:
    """A tiny model with its published dropout, whose compilations all tests share."""

    def __init__(self, name):
        model = MODELS[name]
        shared = {
            key: 6 for key in ("word_width", "question_width") if key in default_settings(name)
        }
        settings = shared | TINY[name]
        self.name = name
        self.model_def = ModelDef(lambda rngs: model(SIZES, **settings, rngs=rngs))
        rng = np.random.default_rng(0)
        self.params = {
            key: rng.normal(2 if key.endswith("gain") else 0, 0.5, like.shape).astype(np.float32)
            for key, like in self.model_def.params.items()
        }
        self.stats = {key: jnp.ones(x.shape) for key, x in self.model_def.stats.items()}
        self.evaluate = functools.partial(quick_jit(self._evaluate, static_argnums=2), self.params)
        self.train = functools.partial(quick_jit(jax.grad(self._loss, has_aux=True)), self.params)

    def _evaluate(self, params, batch, dtype=jnp.float32):
        batch = batch._replace(regions=batch.regions.astype(dtype))
        return self.model_def.build(params | self.stats)(batch)

    def _loss(self, params, batch, seeds):
        model = self.model_def.build(params | self.stats, seeds)
        logits = model(batch).logits
        return -jax.nn.log_softmax(logits)[:, 0].mean(), (logits, split(model)[1])


@pytest.fixture(scope="module", params=TINY)
def model(request):
    return Subject(request.param)


def test_padding_changes_no_prediction(model):
    tight = model.evaluate(examples(TIGHT, blank=True)).logits
    np.testing.assert_allclose(model.evaluate(examples(ROOMY)).logits, tight, **CLOSE)


def test_padding_changes_no_gradient_or_statistic(model):
    # The Encoder's patches follow its padded text, so padding deals them other dropout masks.
    seeds = None if model.name == "encoder" else SEEDS
    tight = model.train(examples(TIGHT, blank=True), seeds)
    roomy = model.train(examples(ROOMY), seeds)
    jax.tree.map(functools.partial(np.testing.assert_allclose, **CLOSE), roomy, tight)


def test_the_last_real_word_and_the_regions_do_change_the_prediction(model):
    batch = examples(ROOMY)
    before = model.evaluate(batch).logits
    tokens = batch.tokens.copy()
    tokens[np.arange(len(tokens)), LENGTHS - 1] = 1
    for changed in (batch._replace(tokens=tokens), batch._replace(regions=-batch.regions)):
        assert not np.allclose(model.evaluate(changed).logits, before, **CLOSE)


def test_other_rows_change_no_prediction(model):
    batch, others = examples(ROOMY), jax.tree.map(lambda x: x[::-1], noise(2, *ROOMY))
    mixed = jax.tree.map(lambda own, other: np.concatenate([own[:3], other[3:]]), batch, others)
    expected = model.evaluate(batch).logits[:3]
    np.testing.assert_allclose(model.evaluate(mixed).logits[:3], expected, **CLOSE)


def test_one_word_and_one_region_give_finite_outputs_and_gradients(model):
    batch = examples(TIGHT, blank=True)
    all_alone = batch._replace(
        lengths=np.ones_like(LENGTHS), region_mask=batch.region_mask[[0] * len(LENGTHS)]
    )
    unpadded = Batch(*(x[:1, :1] if x.ndim > 1 else x[:1] for x in batch))
    results = [model.train(batch, SEEDS), model.train(all_alone, SEEDS), model.evaluate(unpadded)]
    assert all(np.isfinite(array).all() for array in jax.tree.leaves(results))
    np.testing.assert_allclose(results[-1].logits, model.evaluate(batch).logits[:1], **CLOSE)


@pytest.mark.parametrize("model", ["updn", "ban", "qcg"], indirect=True)
def test_norms_measured_beforehand_change_no_prediction(model):
    batch, built = examples(ROOMY), model.model_def.build(model.params | model.stats)
    norms = measure_norms(built)

    @quick_jit
    def logits(params, norms):
        built = model.model_def.build(params | model.stats)
        assume_norms(built, norms)
        return built(batch).logits

    expected = model.evaluate(batch).logits
    np.testing.assert_allclose(logits(model.params, norms), expected, **CLOSE)
    assert not np.allclose(logits(model.params, [2 * norm for norm in norms]), expected, **CLOSE)


def test_bfloat16_tracks_float32(model):
    exact = model.evaluate(examples(ROOMY)).logits
    rough = model.evaluate(examples(ROOMY), jnp.bfloat16).logits
    assert rough.dtype == jnp.bfloat16
    assert np.linalg.norm(np.float32(rough) - exact) < 0.03 * np.linalg.norm(exact)


def test_dropout_follows_the_seeds(model):
    logits = [model.train(examples(ROOMY), seeds)[1][0] for seeds in (SEEDS, SEEDS + 99)]
    assert np.array_equal(*logits) == (model.name == "rn")  # which has none


def test_attention_sums_to_one_and_padding_gets_no_attention_or_edge(model):
    batch = examples(ROOMY)
    internals = model.evaluate(batch).internals
    is_region, is_word = batch.region_mask[:, None], np.asarray(batch.token_mask)[:, None]
    real = {"region_attention": is_region, "word_attention": is_word}
    real["edges"] = is_region & is_region.mT
    offered = {
        "ramen": [],
        "updn": ["region_attention"],
        "qcg": ["edges"],
        "rn": ["edges"],
    }.get(model.name, ["region_attention", "word_attention"])
    assert [name for name in real if name in internals] == offered
    for name in offered:
        assert internals[name].any()
        assert not np.where(real[name], 0, internals[name]).any()
        if name != "edges":
            np.testing.assert_allclose(internals[name].sum(-1), 1, atol=1e-5)
