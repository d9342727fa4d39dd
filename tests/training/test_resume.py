"""Real signals to real processes. `UNIVERSAL_VQA_KILLS=20` makes the kill test a long one."""

import contextlib
import os
import random
import resource
import signal
import time

import numpy as np
import orbax.checkpoint as ocp
import pytest

from tests.helpers import saved_arrays, start, uvqa
from universal_vqa.files import read_json
from universal_vqa.training.checkpoints import saved_steps
from universal_vqa.training.monitor import Monitor

# The host has a say in this run: it halves the rate on a plateau, and stops when out of patience.
STEERED = {
    "epochs": 30,
    "batch_size": 104,
    "loss": "bce_mean",
    "patience": 5,
    "optimizer__rate": 0.03,
    "schedule__warmup": 0,
    "schedule__halve_on_plateau": True,
}
SAVE_AT_EVERY_STEP = {"runtime__save_minutes": 0}
STEPS_PER_EPOCH = 3


@pytest.fixture(scope="module")
def steered(command):
    return lambda workdir, **values: command(workdir, **STEERED | values)


@pytest.fixture(scope="module")
def whole(steered, tmp_path_factory):
    uvqa(*steered(workdir := tmp_path_factory.mktemp("whole")))
    progress, optimizer = last_state(workdir)
    assert progress["epochs_since_best"] == 5 and optimizer["1:rate_scale"] < 1
    return workdir


def last_state(workdir):
    last = saved_steps(workdir, "last")[0]
    optimizer = ocp.StandardCheckpointer().restore(last / "optimizer")
    return read_json(last / "progress/metadata"), {k: np.asarray(v) for k, v in optimizer.items()}


def assert_identical(actual, expected):
    for which in ("last", "best"):
        np.testing.assert_equal(saved_arrays(actual, which), saved_arrays(expected, which))
    np.testing.assert_equal(last_state(actual), last_state(expected))
    assert read_json(actual / "results.json") == read_json(expected / "results.json")
    assert not half_written(actual)


def half_written(workdir):
    """A checkpoint's folder has a longer name until it is whole."""
    return list(workdir.glob("checkpoints/*/*.*"))


def wait_for_save(process, workdir, step):
    """Returns as the saving of that step begins."""
    while all(int(p.name.split(".")[0]) < step for p in workdir.glob("checkpoints/*/*")):
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.002)


def freeze_in_a_save(process, workdir):
    while True:
        process.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        if half_written(workdir):
            return
        process.send_signal(signal.SIGCONT)
        time.sleep(0.01)


@pytest.mark.parametrize("trial", range(int(os.environ.get("UNIVERSAL_VQA_KILLS", "1"))))
def test_a_killed_run_ends_like_an_unbroken_one(steered, whole, tmp_path, trial):
    """Even trials die in mid-save. Odd ones die at any moment, the final scoring included."""
    rng = random.Random(trial)
    step = rng.randint(1, int(saved_steps(whole, "last")[0].name))
    process = start(steered(tmp_path, **SAVE_AT_EVERY_STEP))
    wait_for_save(process, tmp_path, step)
    if trial % 2:
        time.sleep(rng.uniform(0, 0.6))
    else:
        freeze_in_a_save(process, tmp_path)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    print("Killed with", *sorted(p.relative_to(tmp_path) for p in tmp_path.glob("checkpoints/*/*")))
    uvqa(*steered(tmp_path))
    assert_identical(tmp_path, whole)


def test_ctrl_c_a_full_disk_and_sigterm_lose_nothing(steered, whole, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Monitor, "begin_epoch", interrupt_once_training(Monitor.begin_epoch))
        uvqa(*steered(tmp_path))
    assert [path.name for path in saved_steps(tmp_path, "last")] == ["1"]

    with files_up_to(20_000):
        process = start(
            steered(tmp_path),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=1000,
            PYTHONDONTWRITEBYTECODE=1,
        )
    printed = process.communicate()[0]
    assert process.returncode == 1 and "Is the disk full?" in printed
    assert "Traceback" not in printed
    assert [path.name for path in saved_steps(tmp_path, "last")] == ["1"]

    process = start(steered(tmp_path))
    wait_for_save(process, tmp_path, 2 * STEPS_PER_EPOCH)
    process.terminate()
    printed = process.communicate()[0]
    assert process.returncode == 128 + signal.SIGTERM, printed
    assert f"Stopping at step {saved_steps(tmp_path, 'last')[0].name}." in printed

    uvqa(*steered(tmp_path))
    assert_identical(tmp_path, whole)


@contextlib.contextmanager
def files_up_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def interrupt_once_training(begin_epoch):
    def interrupt(monitor, step, tallies):
        if tallies and step == 0:
            signal.raise_signal(signal.SIGINT)
        begin_epoch(monitor, step, tallies)

    return interrupt
