from pathlib import Path

import jax.numpy as jnp
import pytest

from universal_vqa.config import default_workdir, load_config
from universal_vqa.errors import UserError
from universal_vqa.training.optimizer import learning_rate, on_plateau


def test_overrides_take_the_type_of_the_value():
    flags = ["--config.optimizer.rate=1e-3", "--config.network.late_fusion=False"]
    flags += ["--config.train_splits=train,val", "--config.epochs", "3"]
    config = load_config("configs/ramen_clevr.py", flags)
    assert (config.optimizer.rate, config.network.late_fusion) == (1e-3, False)
    assert (config.train_splits, config.epochs) == (("train", "val"), 3)


@pytest.mark.parametrize(
    ("reference", "flag", "message"),
    [
        ("configs/ramen_clevr.py", "--config.epocs=3", "Did you mean --config.epochs"),
        ("configs/ramen_clevr.py", "--config.epochs=many", "takes a value like 25"),
        ("configs/ramen_clevr.py", "--epochs=3", "Unknown argument"),
        ("configs/ramen_clevr.py:dmeo", "--config.seed=1", "does not take 'dmeo'"),
        ("configs/benchmark.py:model=gpt", "--config.seed=1", "no model 'gpt'"),
        ("configs/noodles.py", "--config.seed=1", "configs/ramen_clevr.py"),
    ],
)
def test_mistakes_are_named(reference, flag, message):
    with pytest.raises(UserError, match=message):
        load_config(reference, [flag])


def test_the_demo_generates_data_unless_a_dataset_is_named():
    assert load_config("configs/ramen_clevr.py:demo").demo
    named = load_config("configs/ramen_clevr.py:demo", ["--config.dataset=mine"])
    assert named.dataset == "mine" and not named.demo


def test_built_in_configs_are_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config("configs/ramen_clevr.py").model == "ramen"


def test_default_workdir():
    reference = "configs/benchmark.py:model=ban,dataset=vqa2,demo"
    assert default_workdir(reference) == Path("runs/benchmark_ban_vqa2_demo")


def test_ramens_schedule_is_the_papers():
    config = load_config("configs/ramen_clevr.py")
    rates = [1e4 * float(learning_rate(config, jnp.int32(10 * e + 9), 10)) for e in range(15)]
    expected = [2.5, 5, 7.5, 10, *[5] * 6, 1.25, 1.25, 0.3125, 0.3125, 0.078125]
    assert rates == pytest.approx(expected)


def test_the_rate_halves_only_on_a_low_plateau():
    assert on_plateau(0.40, 0.39, rate=1e-4)
    assert not on_plateau(0.40, 0.38, rate=1e-4)
    assert not on_plateau(0.90, 0.89, rate=1e-4)
    assert not on_plateau(0.40, 0.39, rate=1.25e-5)
