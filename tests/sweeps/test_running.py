import json
import os
import signal
import subprocess
import sys

import pytest

from data_prep import sweep_demo
from tests.helpers import TINY, refusal, uvqa
from universal_vqa.sweeps import running
from universal_vqa.sweeps.jobs import Job

SETTINGS = [f"--config.{key}={value}" for key, value in TINY.items()]


def test_a_sweep_passes_a_failure_and_later_does_only_what_is_left(tiny_data, tmp_path, capsys):
    command = ["sweep", "comparison:narrow", "--out", tmp_path, "--data_dir", tiny_data]
    command += ["--datasets=tiny", "--models=ramen", "--seeds=2", *SETTINGS]
    first, second = (tmp_path / f"runs/ramen-tiny-scene-narrow-seed{seed}" for seed in (0, 1))
    first.mkdir(parents=True)
    (first / "notes.txt").write_text("mine")
    failure = f"1 of 2 runs failed: {first.name}."
    assert failure in refusal(*command) and failure in (tmp_path / "report.html").read_text()
    assert "is not empty and is not a run" in capsys.readouterr().out
    uvqa(*command, "--list")
    assert capsys.readouterr().out.count("--workdir") == 1

    (first / "notes.txt").unlink()
    uvqa(*command)
    printed = capsys.readouterr().out
    (result,) = json.loads((first / "results.json").read_text())
    assert f"{first.name}: {result['score']:.2f} on tiny/val" in printed
    assert second.name not in printed and result["seed"] == 0
    tables = (tmp_path / "tables.md").read_text()
    assert "over 2 seeds" in tables and "failed" not in tables

    uvqa(*command, "--list", "--config.runtime.log_every=9")
    assert not capsys.readouterr().out
    uvqa(*command, "--list", "--config.epochs=3")
    assert capsys.readouterr().out.count("--workdir") == 2


@pytest.fixture
def scripted(monkeypatch, tmp_path):
    """Makes jobs whose process runs a line of Python in the place of `uvqa`."""
    monkeypatch.setattr(running, "UVQA", [sys.executable, "-c"])
    return lambda name, line, parent=None: Job(tmp_path / name, [[line]], {}, parent)


def test_a_killed_run_fails_with_the_run_that_starts_from_it(scripted, tmp_path, capsys):
    killed = scripted("killed", "import os; os.kill(os.getpid(), 9)")
    child, other = scripted("child", "pass", killed.folder), scripted("other", "pass")
    assert running.run_jobs([killed, child, other], tmp_path) == [killed, child]
    assert "killed: FAILED: Killed" in capsys.readouterr().out
    assert running.is_finished(other) and not child.folder.exists()


def test_a_signal_lets_the_run_save_and_ends_the_sweep(scripted, tmp_path):
    saving = f"""if True:
        import os, signal, time
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        time.sleep(1)  # the sweep listens from just after it starts a process
        os.kill({os.getpid()}, signal.SIGTERM)
        if signal.sigtimedwait([signal.SIGTERM], 60):
            time.sleep(0.5)
            print("saved")
    """
    jobs = [scripted("first", saving), scripted("second", "pass")]
    with pytest.raises(SystemExit, match=str(128 + signal.SIGTERM)):
        running.run_jobs(jobs, tmp_path)
    assert (tmp_path / "logs/first.log").read_text() == "saved\n"
    assert not any(map(running.is_finished, jobs))


def test_planning_leaves_the_accelerator_to_the_runs(tiny_data, tmp_path):
    command = ["sweep", "comparison", "--list", "--out", tmp_path, "--data_dir", tiny_data]
    absent = os.environ | {"JAX_PLATFORMS": "absent"}  # any use of a device would fail
    subprocess.run([*running.UVQA, *command], env=absent, check=True, capture_output=True)


def test_a_demo_makes_its_own_data(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sweep_demo, "SCENES", 10)
    uvqa("sweep", "ramen:demo", "--list", "--out", tmp_path / "out", "--data_dir", tmp_path)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 8 and all("dataset=demo_sweep," in line for line in lines)


def test_a_killed_sweep_stops_its_run():
    run = "import os, time; time.sleep(0.5); os.kill(os.getppid(), 9); time.sleep(20); print('on')"
    sweep = f"""if True:
        import sys
        from universal_vqa.sweeps import running
        running.UVQA = [sys.executable, "-c"]
        running._call([{run!r}], sys.stdout)
    """
    done = subprocess.run([sys.executable, "-c", sweep], capture_output=True)  # until both end
    assert (done.returncode, done.stdout) == (-signal.SIGKILL, b"")
