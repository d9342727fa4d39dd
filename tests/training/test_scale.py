"""The same command gives the same run, however it is spread over devices and processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import jax
import numpy as np
import pytest

from tests.helpers import refusal, saved_arrays, train_command, uvqa
from universal_vqa.checkpoints.files import saved_steps
from universal_vqa.files import read_json, write_json
from universal_vqa.models import MODELS, default_settings
from universal_vqa.parallel.mesh import Mesh
from universal_vqa.training import preemption

# Plain momentum, unclipped: Adamax would hide a gradient of the wrong scale, and turn the rounding
# of a zero gradient into a step.
BRIEF = {
    "epochs": 1,
    "batch_size": 136,
    "holdout": 0,
    "optimizer.name": "sgd",
    "optimizer.clip": 0,
    "optimizer.rate": 0.03,
    "schedule.warmup": 0,
    "schedule.cosine": False,
    "runtime.eval_batch_size": 28,
}
SHALLOW = {"glimpses": 1, "steps": 2, "layers": 1}
# These programs run for three steps, so optimising them would take most of the time.
HASTY_COMPILER = {
    "XLA_FLAGS": "--xla_cpu_parallel_codegen_split_count=1"
    + " --xla_cpu_use_fusion_emitters=false" * (jax.__version_info__ < (0, 11)),
}


class Layout(NamedTuple):
    folder: Path  # holds a run for each job
    reports: list[dict]  # each process's, by job


def training(data, workdir, model, **more):
    """With every dropout on. RAMEN also validates, and the Encoder has the zero-shot task."""
    names = default_settings(model)
    values = BRIEF | {f"network.{name}": 0.2 for name in names if "dropout" in name}
    values |= {f"network.{name}": SHALLOW[name] for name in names if name in SHALLOW}
    values |= {"ramen": {"epochs": 2, "holdout": 0.2}, "encoder": {"epochs": 2}}.get(model, {})
    arguments = train_command(data, workdir, model, **values | more)
    if model == "encoder":  # its three other objectives draw their chances on the host
        arguments[1] = "--config=configs/zero_shot.py:dataset=captions,narrow"
        arguments += ["--config.tasks=mlm,mqa,itm,swa", "--config.questions_per_image=8"]
    return {"arguments": arguments}


def every_model(data, folder, **more):
    return {model: training(data, folder / model, model, **more) for model in MODELS}


def joining_two():
    """The first process is told its place by hand, and the second by Slurm's variables."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    slurm = {"JOB_ID": 1, "STEP_NODELIST": "127.0.0.1", "NTASKS": 2, "PROCID": 1, "LOCALID": 0}
    second = {f"SLURM_{name}": str(value) for name, value in slurm.items()}
    return [
        {"UVQA_DISTRIBUTED": f"127.0.0.1:{port},2,0"},
        {"UVQA_DISTRIBUTED": "auto", "JAX_COORDINATOR_PORT": str(port)} | second,
    ]


def launch(folder, jobs, devices=1, processes=({},)):
    write_json(folder / "jobs.json", jobs)
    reports, workers = [folder / f"report-{i}.json" for i in range(len(processes))], []
    for report, place in zip(reports, processes, strict=True):
        environment = os.environ | HASTY_COMPILER | place | {"JAX_NUM_CPU_DEVICES": str(devices)}
        command = [sys.executable, "-m", "tests.training.worker", folder / "jobs.json", report]
        workers.append(subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[2]))
    assert not any([worker.wait() for worker in workers])  # noqa: C419 (it waits for them all)
    return Layout(folder, list(map(read_json, reports)))


@pytest.fixture(scope="module")
def data(tiny_data, tiny_source, tmp_path_factory):
    """With a dataset of captions, whose questions are tiny's own."""
    root, source = (
        shutil.copytree(folder, tmp_path_factory.mktemp("captions"), dirs_exist_ok=True)
        for folder in (tiny_data, tiny_source)
    )
    pairs = [
        {"image": q["image_filename"], "caption": q["question"], "objects": [q["image_filename"]]}
        | {key: q[key] for key in ("question", "answer", "split")}
        for path in sorted(source.glob("questions/*.json"))
        for q in read_json(path)["questions"]
    ]
    (path := source / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    uvqa("prepare", "captions", "--source", path, "--data_dir", root)
    return root


@pytest.fixture(scope="module")
def layouts(data, tmp_path_factory):
    one, later, eight, two = map(tmp_path_factory.mktemp, ("one", "later", "eight", "two"))
    streaming = {"runtime.features": "streaming"}
    broken = training(data, later / "encoder", "encoder", **streaming)
    jobs = every_model(data, one, **streaming) | {
        "stopped": broken | {"terminated": True},
        "resident": training(data, one / "resident", "rn"),
    }
    done = {"one device": launch(one, jobs), "later": launch(later, {"resumed": broken})}

    shutil.rmtree(saved_steps(shutil.copytree(one / "ramen", eight / "resumed"), "last")[0])
    (eight / "resumed" / "results.json").unlink()
    jobs = every_model(data, eight) | {
        "resumed": training(data, eight / "resumed", "ramen"),
        "pieces": training(data, eight / "pieces", "updn", runtime__microbatches=17),
        "uneven": training(data, eight / "uneven", "updn", batch_size=20),
    }
    done["eight devices"] = launch(eight, jobs, devices=8)

    again = training(data, two / "stopped", "updn", epochs=3, runtime__log_every=1000)
    jobs = every_model(data, two, **streaming)
    jobs["stopped"] = again | {"terminated": True}
    done["two processes"] = launch(two, jobs, devices=2, processes=joining_two())
    return done


def epoch_losses(workdir):
    return [read_json(p / "progress/metadata")["epoch_loss"] for p in saved_steps(workdir, "last")]


def assert_same_run(actual, expected):
    assert epoch_losses(actual) == pytest.approx(epoch_losses(expected), rel=1e-5)
    ours, theirs = saved_arrays(actual), saved_arrays(expected)
    for name, array in theirs.items():
        np.testing.assert_allclose(ours[name], array, rtol=1e-4, atol=1e-6, err_msg=name)
    for path in [expected / "results.json", *expected.glob("predictions/*.json")]:
        assert read_json(actual / path.relative_to(expected)) == read_json(path)


# One test, since each worker of a parallel run would build the fixture again for its own.
def test_layouts(layouts, subtests):
    one, later, eight, two = layouts.values()
    for name, layout, devices in (("eight devices", eight, 8), ("two processes", two, 4)):
        for model in MODELS:
            with subtests.test(f"{name} equal one device", model=model):
                assert not any(report[model]["status"] for report in layout.reports)
                assert f"{devices} x cpu" in layout.reports[0][model]["printed"]
                assert_same_run(layout.folder / model, one.folder / model)

    with subtests.test("each process reads half of the records, and only the first reports"):
        for model in MODELS:
            first, second = (report[model] for report in two.reports)
            assert len(first["read"]) == len(second["read"]) > 0
            assert sorted(first["read"] + second["read"]) == sorted(one.reports[0][model]["read"])
            assert not second["printed"] and len(list(two.folder.glob(f"{model}/events.*"))) == 1

    with subtests.test("the answers that are compared would show a question out of place"):
        predictions = read_json(one.folder / "ramen/predictions/tiny-val.json")
        assert len(predictions) == 90 and len({p["answer"] for p in predictions}) > 1

    with subtests.test("streaming equals resident to the bit"):
        assert ", resident" in one.reports[0]["resident"]["printed"]
        assert ", streaming" in one.reports[0]["rn"]["printed"]
        np.testing.assert_equal(*(saved_arrays(one.folder / run) for run in ("resident", "rn")))

    with subtests.test("a run resumes on another number of devices"):
        assert "Resuming" in eight.reports[0]["resumed"]["printed"]
        assert_same_run(eight.folder / "resumed", one.folder / "ramen")

    with subtests.test("caption pre-training resumes to the bit, from inside its second epoch"):
        assert one.reports[0]["stopped"]["status"] == 143
        assert "step 4 of 6" in later.reports[0]["resumed"]["printed"]
        np.testing.assert_equal(*(saved_arrays(run.folder / "encoder") for run in (later, one)))

    with subtests.test("accumulated gradients equal one batch"):
        assert_same_run(eight.folder / "pieces", one.folder / "updn")

    with subtests.test("a batch that the devices do not divide is refused"):
        assert "such as --config.batch_size=24" in eight.reports[0]["uneven"]["status"]

    with subtests.test("a signal to one process stops both, with a checkpoint"):
        assert [report["stopped"]["status"] for report in two.reports] == [143, 143]
        step = int(saved_steps(two.folder / "stopped", "last")[0].name)
        assert 4 <= step <= 6  # the clock decides when they next talk; the run has nine steps
        assert f"Stopping at step {step}." in two.reports[0]["stopped"]["printed"]


@pytest.mark.parametrize("step_seconds", [0.01, 0.3, 5])
def test_processes_hear_a_signal_within_a_second_or_a_step(monkeypatch, step_seconds):
    clock, talks = SimpleNamespace(now=0), []
    monkeypatch.setattr(preemption, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(jax, "process_count", lambda: 2)

    def gather(*mine):
        talks.append(clock.now)
        return np.array([mine, (0, signal.SIGTERM * (clock.now > 20.1), mine[2])])

    monkeypatch.setattr(preemption.distributed, "gather", gather)
    watch, request = preemption.Preemption(save_minutes=5), preemption.Request()
    while not request.stop:
        clock.now += step_seconds
        request = watch.poll()
    assert clock.now <= 20.1 + max(1, step_seconds)
    assert len(talks) < 35


def test_accumulation_is_refused_with_batch_norm(command, tmp_path):
    assert "batch norm" in refusal(*command(tmp_path, runtime__microbatches=2))


@pytest.mark.parametrize("batch_size", [1, 4, 5])
def test_a_pass_meets_each_example_once(batch_size):
    run = Mesh().one_pass(lambda offset, numbers: numbers + offset, batch_size)
    for count in range(1, 11):
        assert run(np.int32(100), np.int32, count).tolist() == list(range(100, 100 + count))
