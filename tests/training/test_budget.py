"""Making the most of a run's time: a given length, easy questions first, and every core."""

import os
import types

import numpy as np
import pytest

from tests.helpers import finish, refusal, start, train_command, uvqa
from universal_vqa.checkpoints.files import saved_steps
from universal_vqa.config import load_config
from universal_vqa.files import read_json
from universal_vqa.training import loop, pace
from universal_vqa.training.train import create_task


@pytest.fixture
def a_second_a_step(monkeypatch):
    """A clock that only steps move."""
    clock, compile_step = types.SimpleNamespace(now=0), loop.compile_step

    def slowed(task):
        def step(*arguments, compiled=compile_step(task)):  # noqa: B008
            clock.now += 1
            return compiled(*arguments)

        return step

    monkeypatch.setattr(loop, "compile_step", slowed)
    monkeypatch.setattr(pace, "time", types.SimpleNamespace(perf_counter=lambda: clock.now))
    return clock


def test_minutes_decide_the_steps_once(tiny_data, tmp_path, a_second_a_step):
    arguments = train_command(tiny_data, tmp_path, minutes=0.24, batch_size=96, holdout=0)
    arguments[1] = arguments[1].replace("small", "narrow")
    uvqa(*arguments)
    assert saved_steps(tmp_path, "last")[0].name == "16"  # 14.4, in two epochs of whole steps
    assert read_json(tmp_path / "config.json")["epoch_share"] == 1.73

    steps = a_second_a_step.now
    uvqa(*arguments)
    assert a_second_a_step.now == steps
    assert "minutes: 0.24 -> 1.0" in refusal(*arguments, "--config.minutes=1")


@pytest.mark.parametrize("flag", ["minutes=-1", "minutes=inf", "schedule.hold=1", "curriculum=2"])
def test_a_budget_that_cannot_be_is_refused(tiny_data, tmp_path, flag):
    arguments = train_command(tiny_data, tmp_path)
    assert flag.partition("=")[0] in refusal(*arguments, f"--config.{flag}")


def test_a_curriculum_takes_the_emptiest_scenes_twice_and_then_all(tiny_data):
    flags = ["--config.epochs=4", "--config.batch_size=40", "--config.holdout=0"]
    task = create_task(load_config("configs/rn.py:dataset=tiny,narrow", flags), tiny_data)
    objects = task.examples.regions(task.examples.rows.image).mask.sum(1)
    easy = np.flatnonzero(objects <= np.sort(objects)[80]).tolist()
    taken = list(task.sampler.rows[:800])
    assert len(easy) < 200 and sorted(taken[: 2 * len(easy)]) == sorted(2 * easy)
    assert not set(taken[2 * len(easy) :][:20]) <= set(easy)
    assert sorted(taken[400:]) == list(range(400))


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="it needs two cores")
def test_the_command_makes_cores_into_devices(tiny_data, tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_NUM_CPU_DEVICES")
    arguments = train_command(tiny_data, tmp_path, "updn", epochs=1, batch_size=128)
    arguments[1] = arguments[1].replace("small", "narrow")
    assert "2 x cpu" in finish(start(arguments, JAX_PLATFORMS="cpu"))
