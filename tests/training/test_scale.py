"""The same command gives the same run, however it is spread over devices and processes."""

import shutil
import socket

import numpy as np
import pytest

from tests.helpers import finish, refusal, saved_arrays, start, uvqa
from universal_vqa.files import read_json
from universal_vqa.training.checkpoints import saved_steps


def epoch_losses(workdir):
    return [read_json(p / "progress/metadata")["epoch_loss"] for p in saved_steps(workdir, "last")]


def assert_same_run(actual, expected):
    assert epoch_losses(actual) == pytest.approx(epoch_losses(expected), rel=1e-4)
    ours, theirs = saved_arrays(actual), saved_arrays(expected)
    # Adamax turns rounding into steps where a gradient is zero, so not every weight can agree.
    for name in ("classifier.kernels.0", "words.vectors"):
        np.testing.assert_allclose(ours[name], theirs[name], atol=2e-4)
    ((result,), (wanted,)) = (read_json(run / "results.json") for run in (actual, expected))
    assert result["count"] == wanted["count"]
    assert result["score"] == pytest.approx(wanted["score"], abs=100 / result["count"] + 1e-6)


def test_streaming_equals_resident(command, unbroken, tmp_path, capsys):
    uvqa(*command(tmp_path, runtime__features="streaming"))
    assert "streaming" in capsys.readouterr().out
    np.testing.assert_equal(saved_arrays(tmp_path), saved_arrays(unbroken))


@pytest.mark.parametrize("devices", [4])
def test_several_devices_equal_one(command, unbroken, tmp_path, devices):
    assert f"{devices} x cpu" in finish(start(command(tmp_path), JAX_NUM_CPU_DEVICES=devices))
    assert_same_run(tmp_path, unbroken)


def test_two_processes_resume_a_run_that_began_on_one_device(command, unbroken, run):
    shutil.rmtree(saved_steps(run, "last")[0])
    (run / "results.json").unlink()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    arguments = command(run, runtime__features="streaming", runtime__eval_batch_size=13)
    processes = [
        start(arguments, UVQA_DISTRIBUTED=f"{address},2,{index}", JAX_NUM_CPU_DEVICES=4)
        for index in range(2)
    ]
    first, second = map(finish, processes)
    assert "Resuming" in first and "8 x cpu" in first and "Resuming" not in second
    assert_same_run(run, unbroken)


def test_accumulated_gradients_equal_one_batch(command, tmp_path):
    updn = {"model": "updn", "network__classifier_dropout": 0.3}
    uvqa(*command(tmp_path / "whole", **updn))
    uvqa(*command(tmp_path / "pieces", runtime__microbatches=4, **updn))
    assert epoch_losses(tmp_path / "pieces") == pytest.approx(
        epoch_losses(tmp_path / "whole"), 1e-4
    )


def test_accumulation_is_refused_with_batch_norm(command, tmp_path):
    assert "batch norm" in refusal(*command(tmp_path, runtime__microbatches=2))


def test_a_batch_that_does_not_divide_is_refused(command, tmp_path):
    process = start(command(tmp_path), JAX_NUM_CPU_DEVICES=3)
    printed = process.communicate()[0]
    assert process.returncode == 1 and "Traceback" not in printed
    assert "--config.batch_size=33" in printed
