"""The published sizes and schedules."""

import numpy as np
import pytest

from universal_vqa.config import load_config
from universal_vqa.layers.state import ModelDef
from universal_vqa.models import MODELS, default_settings
from universal_vqa.models.interface import Sizes
from universal_vqa.training.optimizer import learning_rate

NATURAL, SYNTHETIC = Sizes(19902, 2048, 3129), Sizes(101, 2560, 28)
UNUSED_SLOPES = 8  # the first of each of the counter's maps, which its authors hold at zero
COUNTS = {
    "updn": (24_851_177, 13_605_504),
    "ban": (61_699_990 - UNUSED_SLOPES, 55_172_909 - UNUSED_SLOPES),
    "qcg": (31_190_141, 13_582_876),
    "mac": (15_806_691, 8_537_722),
    "rn": (16_109_793, 9_102_968),
}


def config_of(model, arguments):
    return load_config(f"configs/benchmark.py:model={model},{arguments}")


def parameters(config, sizes):
    model = MODELS[config.model]
    return ModelDef(lambda rngs: model(sizes, **config.network, rngs=rngs)).params


@pytest.mark.parametrize("model", COUNTS)
def test_parameter_counts(model):
    for sizes, count in zip((NATURAL, SYNTHETIC), COUNTS[model], strict=True):
        params = parameters(config_of(model, "dataset=clevr"), sizes)
        assert sum(array.size for array in params.values()) == count


@pytest.mark.parametrize("model", MODELS)
def test_a_constructors_defaults_are_the_published_config(model):
    assert config_of(model, "dataset=clevr").network.to_dict() == default_settings(model)


@pytest.mark.parametrize(
    ("model", "dataset", "rates"),
    [
        ("updn", "vqa1", [20] * 30),
        ("ban", "vqa1", [5, 10, 15, *[20] * 7, 5, 5, 1.25]),
        ("ban", "vqa2", [3.5, 7, 10.5, *[14] * 7, 3.5, 3.5, 0.875]),
        ("qcg", "vqa1", [1] * 30 + [0.5] * 10),
        ("mac", "clevr", [1] * 25),
        ("rn", "cogent", np.repeat([0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2], 10)[:63]),
        ("rn", "gqa", [2.5, 5, 7.5, 10, *[5] * 6, *np.repeat(5 / 4 ** np.arange(1, 9), 2)[:15]]),
    ],
)
def test_rate_in_each_epoch(model, dataset, rates):
    config = config_of(model, f"dataset={dataset}")
    actual = learning_rate(config, np.arange(config.epochs), steps_per_epoch=1)
    np.testing.assert_allclose(actual, 1e-4 * np.array(rates), rtol=1e-5)


def test_a_held_rate_falls_only_afterwards():
    config = config_of("ramen", "narrow")
    config.update(epochs=8)
    config.schedule.update(hold=0.5, warmup=0.0)
    rates = learning_rate(config, np.arange(9), steps_per_epoch=1) / config.optimizer.rate
    np.testing.assert_allclose(rates, [1, 1, 1, 1, 1, 0.854, 0.5, 0.146, 0], atol=1e-3)
