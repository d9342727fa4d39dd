"""Real signals to real processes. `UNIVERSAL_VQA_KILLS=20` makes the kill test a long one."""

import contextlib
import os
import random
import resource
import signal
import threading
import time
import types

import numpy as np
import orbax.checkpoint as ocp
import pytest

from tests.helpers import refusal, saved_arrays, start, uvqa
from universal_vqa.checkpoints import files
from universal_vqa.checkpoints.files import saved_steps, write_checksums
from universal_vqa.files import read_json
from universal_vqa.training import preemption
from universal_vqa.training.monitor import Monitor

# The host has a say in this run: it halves the rate on a plateau, and stops when out of patience.
STEERED = {"epochs": 30, "patience": 5, "schedule__halve_on_plateau": True}
SAVE_AT_EVERY_STEP = {"runtime__save_minutes": 0}
STEPS_PER_EPOCH = 3


@pytest.fixture(scope="module")
def steered(command):
    return lambda workdir, **values: command(workdir, **STEERED | values)


@pytest.fixture(scope="module")
def whole(steered, tmp_path_factory):
    uvqa(*steered(workdir := tmp_path_factory.mktemp("whole")))
    progress, optimizer = last_state(workdir)
    assert progress["epochs_since_best"] == 5 and optimizer["counters:rate_scale"] < 1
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
    while all(int(p.name.split(".")[0]) < step for p in workdir.glob("checkpoints/*/[0-9]*")):
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.002)


def freeze(process, workdir, in_a_save):
    while True:
        process.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        if bool(half_written(workdir)) == in_a_save:
            return
        process.send_signal(signal.SIGCONT)
        time.sleep(0.01)


@pytest.mark.parametrize("trial", range(int(os.environ.get("UNIVERSAL_VQA_KILLS", "1"))))
def test_a_killed_run_ends_like_an_unbroken_one(steered, whole, tmp_path, trial):
    """Even trials die in mid-save, and odd ones outside a save: as they start, train or score."""
    rng, steps = random.Random(trial), int(saved_steps(whole, "last")[0].name)
    if trial % 2:
        process = start(steered(tmp_path), PYTHONUNBUFFERED=1)
        lines = 2 + steps // STEPS_PER_EPOCH  # the data's, the run's, and one for each epoch
        for _ in range(rng.choice([1, 2, rng.randint(3, lines), lines])):
            process.stdout.readline()
        time.sleep(rng.uniform(0, 0.1))
    else:
        process = start(steered(tmp_path, **SAVE_AT_EVERY_STEP))
        wait_for_save(process, tmp_path, rng.randint(1, steps - 1))
    freeze(process, tmp_path, in_a_save=not trial % 2)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    print("Killed with", *sorted(p.relative_to(tmp_path) for p in tmp_path.glob("checkpoints/*/*")))
    uvqa(*steered(tmp_path))
    assert_identical(tmp_path, whole)


def test_ctrl_c_a_full_disk_and_sigterm_lose_nothing(steered, whole, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        interrupt_while_the_first_save_is_held_up(patch, tmp_path)
        uvqa(*steered(tmp_path, runtime__log_every=1, **SAVE_AT_EVERY_STEP))
    assert [path.name for path in saved_steps(tmp_path, "last")] == ["3", "2"]

    with files_up_to(20_000):
        process = start(
            steered(tmp_path),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=1000,
            PYTHONDONTWRITEBYTECODE=1,
        )
    printed = process.communicate()[0]
    assert process.returncode == 1 and "Is the disk full?" in printed
    assert "Traceback" not in printed
    assert [path.name for path in saved_steps(tmp_path, "last")] == ["3", "2"]

    process = start(steered(tmp_path))
    wait_for_save(process, tmp_path, 3 * STEPS_PER_EPOCH)  # the full disk left part of epoch 2's
    process.send_signal(signal.SIGSTOP)  # so that it cannot finish meanwhile
    second_writer = refusal(*steered(tmp_path))
    process.terminate()
    process.send_signal(signal.SIGCONT)
    printed = process.communicate()[0]
    assert process.returncode == 128 + signal.SIGTERM, printed
    assert f"Stopping at step {saved_steps(tmp_path, 'last')[0].name}." in printed
    assert "Another process is writing" in second_writer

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


def interrupt_while_the_first_save_is_held_up(patch, workdir):
    """The timer's save of step 1 cannot end until step 2 is done, so it must be asynchronous."""
    second_step, log = threading.Event(), Monitor.log

    def checksum_later(folder):
        assert second_step.wait(timeout=120)
        write_checksums(folder)

    def log_and_interrupt(monitor, counters):
        log(monitor, counters)
        if counters.step == 2:
            assert not saved_steps(workdir, "last")
            second_step.set()
            signal.raise_signal(signal.SIGINT)

    patch.setattr(files, "write_checksums", checksum_later)
    patch.setattr(Monitor, "log", log_and_interrupt)


def test_the_timer_counts_minutes_from_the_last_save(monkeypatch):
    clock = types.SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(preemption, "time", clock)
    now, saves = 0, []
    timer = preemption.Preemption(save_minutes=5)
    for now in range(0, 1000, 70):
        if timer.poll().save:
            saves.append(now)
            timer.saved()
    assert saves == [350, 700]
