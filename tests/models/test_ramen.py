import functools

import jax.numpy as jnp
import numpy as np
import pytest

from tests import goldens
from universal_vqa.config import load_config
from universal_vqa.layers.kernels import product
from universal_vqa.layers.spatial import with_spatial_grid
from universal_vqa.layers.state import ModelDef
from universal_vqa.models.interface import Sizes
from universal_vqa.models.ramen import Ramen
from universal_vqa.parallel.mesh import Mesh
from universal_vqa.tasks import losses
from universal_vqa.training.step import StepInputs, compile_step, initial_state


def creator(golden):
    theirs = golden.group("param")
    words, word_width = theirs["w_emb.emb.weight"].shape
    settings = {
        "word_width": word_width,
        "question_width": theirs["q_emb.rnn.weight_hh_l0"].shape[1],
        "projection_width": len(theirs["mmc_net.batch_norm_mmc.weight"]),
        "aggregator_width": theirs["mmc_net.aggregator.rnn.weight_hh_l0"].shape[1],
        "classifier_width": theirs["classifier.weight"].shape[1],
        "classifier_dropout": 0.0,
    }
    return lambda rngs: Ramen(golden.sizes(words), **settings, rngs=rngs)


def translate(theirs):
    a = {name.removeprefix("mmc_net."): array for name, array in theirs.items()}
    question, width = 2 * a["q_emb.rnn.weight_hh_l0"].shape[1], len(a["batch_norm_mmc.weight"])
    features = len(a["batch_norm_fusion.weight"]) - question

    def linear(ours, name, widths=None):
        return goldens.linear(ours, a[f"{name}.weight"], a[f"{name}.bias"], widths)

    late = "batch_norm_before_aggregation"
    return {
        "question.words.vectors": a["w_emb.emb.weight"],
        **goldens.gru("question.rnn", a, "q_emb.rnn"),
        **goldens.batch_norm("early_fusion.regions", a, "batch_norm_fusion", slice(features)),
        **goldens.batch_norm(
            "early_fusion.question", a, "batch_norm_fusion", slice(features, None)
        ),
        **linear("projection", "mmc_layers.0.linear", [features, question]),
        **linear("residual.0", "mmc_layers.2.linear"),
        **linear("residual.1", "mmc_layers.4.linear"),
        **linear("residual.2", "mmc_layers.6.linear"),
        **goldens.batch_norm("late_fusion.regions.first", a, "batch_norm_mmc"),
        **goldens.batch_norm("late_fusion.regions.second", a, late, slice(width)),
        **goldens.batch_norm("late_fusion.question", a, late, slice(width, None)),
        **goldens.gru("aggregator", a, "aggregator.rnn", [width, question]),
        **linear("hidden", "pre_classification_layers.0"),
        **linear("classifier", "classifier"),
    }


@pytest.mark.parametrize("form", ["narrow cpu", "wide cpu", "tpu", "plain"])
def test_golden_logits_gradients_and_statistics(open_golden, monkeypatch, form):
    if form == "wide cpu":
        monkeypatch.setattr(product, "LARGE_KERNEL", 0)
        monkeypatch.setattr(product, "FEW_ROWS", range(1000))
    monkeypatch.setenv("UVQA_KERNELS", form.split()[-1])
    golden = open_golden("ramen")
    output = goldens.check_parity(golden, creator(golden), translate, losses.bce)
    np.testing.assert_allclose(output.internals["question"], golden["mid/question"], atol=1e-9)


class OneBatch:
    """A task that repeats the golden batch."""

    metrics, steps_per_epoch = ("loss",), 10

    def __init__(self, config, golden):
        self.config, self.golden, self.mesh = config, golden, Mesh()

    def loss_and_metrics(self, model, constants, batch):
        return {"loss": losses.bce(model(batch), self.golden.targets())}


@pytest.mark.parametrize("case", ["adamax", "adamax_clipped"])
def test_golden_adamax_steps(open_golden, case):
    golden = open_golden("ramen")
    expected = golden.group(case)
    config = load_config("configs/ramen_clevr.py", ["--config.schedule.first_epochs=()"])
    config.optimizer.rate, config.optimizer.clip = float(expected["lr"]), float(expected["clip"])
    config.batch_size = len(golden["input/tokens"])
    task = OneBatch(config, golden)
    task.model_def, params, stats = goldens.load(golden, creator(golden), translate)
    step = compile_step(task)
    state = task.mesh.replicate(initial_state(task, params, stats))
    totals = []
    for _ in expected["losses"]:
        state = step(
            state, None, StepInputs(np.zeros(config.batch_size, np.uint32), golden.batch())
        )
        totals.append(float(state.counters.metrics["loss"].total) / config.batch_size)
    # The tally is float32 whatever the model's type.
    np.testing.assert_allclose(np.diff([0, *totals]), expected["losses"], atol=1e-5)
    final = goldens.evaluate(task.model_def, *state.weights[:2], golden.batch())
    np.testing.assert_allclose(final.logits, expected["final_logits_eval"], atol=1e-5)


def test_golden_spatial_grid(open_golden):
    golden = open_golden("spatial_mesh")
    regions = with_spatial_grid(jnp.asarray(golden["input/features"]), golden["input/boxes"])
    np.testing.assert_allclose(regions, golden["out/regions"], atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "natural", "synthetic"),
    [
        ({}, 44_273_377, 32_504_440),
        ({"early_fusion": False}, 43_222_753, 31_453_816),
        ({"late_fusion": False}, 37_977_825, 26_208_888),
        ({"mean_pooling": True}, 25_386_721, 13_617_784),
    ],
)
def test_parameter_counts(settings, natural, synthetic):
    for sizes, count in [(Sizes(19902, 2048, 3129), natural), (Sizes(101, 2560, 28), synthetic)]:
        create = functools.partial(Ramen, sizes, **settings)
        params = ModelDef(lambda rngs, create=create: create(rngs=rngs)).params
        assert sum(array.size for array in params.values()) == count
