"""Real signals to real processes. `UNIVERSAL_VQA_KILLS=20` makes the kill test a long one."""

import os
import random
import signal
import time

import numpy as np
import pytest

from tests.helpers import saved_arrays, start, uvqa
from universal_vqa.files import read_json
from universal_vqa.training.checkpoints import saved_steps

SAVE_AT_EVERY_STEP = {"runtime__save_minutes": 0}


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.002)


def assert_identical(actual, expected):
    for which in ("last", "best"):
        np.testing.assert_equal(saved_arrays(actual, which), saved_arrays(expected, which))
    ours, theirs = (saved_steps(run, "last")[0] / "progress/metadata" for run in (actual, expected))
    assert read_json(ours) == read_json(theirs)
    assert read_json(actual / "results.json") == read_json(expected / "results.json")


@pytest.mark.parametrize("trial", range(int(os.environ.get("UNIVERSAL_VQA_KILLS", "1"))))
def test_a_killed_run_ends_like_an_unbroken_one(command, unbroken, tmp_path, trial):
    rng = random.Random(trial)
    step = rng.randint(1, int(saved_steps(unbroken, "last")[0].name))
    process = start(command(tmp_path, **SAVE_AT_EVERY_STEP))
    # A checkpoint's folder appears under a longer name while it is being written.
    begun = lambda: (int(p.name.split(".")[0]) for p in tmp_path.glob("checkpoints/last/*"))  # noqa: E731
    wait_for(process, lambda: max(begun(), default=0) >= step)
    time.sleep(rng.uniform(0, 0.3) * (trial % 2))  # even trials die in mid-save
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    uvqa(*command(tmp_path))
    assert_identical(tmp_path, unbroken)


def test_sigterm_and_ctrl_c_save_and_exit(command, unbroken, tmp_path):
    for number in (signal.SIGTERM, signal.SIGINT):
        before = set(tmp_path.glob("checkpoints/last/*"))
        process = start(command(tmp_path, **SAVE_AT_EVERY_STEP))
        wait_for(process, lambda before=before: set(tmp_path.glob("checkpoints/last/*")) - before)
        process.send_signal(number)
        printed = process.communicate()[0]
        assert process.returncode == 128 + number, printed
        assert f"Stopping at step {saved_steps(tmp_path, 'last')[0].name}." in printed
    uvqa(*command(tmp_path))
    assert_identical(tmp_path, unbroken)
