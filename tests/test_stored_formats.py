"""Data and checkpoints written by a release must open in every later one. Never remake a fixture.

`format_1.zip` holds a data folder of twelve generated scenes and a tiny RAMEN trained on it.
`release_0_1.tar.xz` holds a run of each model and task, which release 0.1.0 stopped in its second
epoch; their data; the commands that started them; and what they answered.
"""

import shutil
from pathlib import Path

import numpy as np
import orbax.checkpoint as ocp
import pytest

import universal_vqa
from tests.helpers import refusal, uvqa
from universal_vqa.checkpoints.files import by_path, saved_steps
from universal_vqa.checkpoints.manager import Checkpoints
from universal_vqa.config import load_config
from universal_vqa.files import read_json, write_json
from universal_vqa.training.loop import Loop
from universal_vqa.training.train import create_task, settle_config


def test_version_1_gives_the_same_predictions(stored):
    run, data = stored
    path = run / "predictions" / "tiny-train.json"
    expected = read_json(path)
    path.unlink()
    uvqa("eval", run, "--split=train", "--data_dir", data)
    assert read_json(path) == expected
    assert len({prediction["answer"] for prediction in expected}) > 5


def test_a_run_from_version_1_keeps_its_network_under_a_newer_recipe(stored):
    run, data = stored
    config = load_config(
        "configs/ramen_clevr.py:dataset=tiny,narrow", [f"--config.init_from={run}"]
    )
    assert settle_config(config, None, data)[0].network.second_pass
    assert not create_task(config, data).spec.settings["second_pass"]


ANSWERING = ["updn", "ban", "qcg", "mac", "rn", "shop", "zero_shot", "finetune"]


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The commands that started the runs, which are in the working folder."""
    shutil.unpack_archive(Path(__file__).parent / "fixtures" / "release_0_1.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNIVERSAL_VQA_DATA", str(tmp_path / "data"))
    return read_json(tmp_path / "commands.json")


@pytest.mark.parametrize("name", ANSWERING)
def test_a_released_run_gives_the_same_answers(released, name):
    model = universal_vqa.load(f"runs/{name}", "resnet" if name == "shop" else "")
    image = "shop/0.png"
    if name != "shop":
        image = model.stored_regions("CLEVR_val_000000", "tiny", Path("data"))
    answers = model.answer(image, "Is it red. What color is the large cube?", 3)
    assert dict(answers) == pytest.approx(dict(read_json(Path("answers.json"))[name]), rel=1e-4)


@pytest.mark.parametrize(
    "name", ["qcg", "mac", "shop", "zero_shot", "finetune", "detector", "rewriter"]
)
def test_a_released_run_resumes_with_its_command(released, name, capsys):
    run = Path("runs", name)
    (stopped,) = saved_steps(run, "last")
    if name == "finetune":
        shutil.rmtree("runs/zero_shot")
    if name == "detector":  # it reads the pictures where they were prepared
        path = Path("data/questions/tiny/dataset.json")
        write_json(path, read_json(path) | {"source": str(Path("scenes").resolve())})
    uvqa(*released[name])
    assert f"step {stopped.name} of" in capsys.readouterr().out
    assert int(saved_steps(run, "last")[0].name) > int(stopped.name)
    uvqa(*released[name])
    assert "nothing to train" in capsys.readouterr().out


def test_a_released_runs_optimiser_state_is_whole(released):
    _, reference, *flags, _ = released["mac"]
    run = Path("runs/mac")
    task = create_task(load_config(reference.removeprefix("--config="), flags), "data", run)
    assert task.config.runtime.precision == "float32"  # as it began, on any CPU
    like = Loop(task).shapes()
    with Checkpoints(run, task.metadata) as checkpoints:
        _, optimizer, progress = checkpoints.resume(like.weights, like.optimizer)
    old = ocp.StandardCheckpointer().restore(saved_steps(run, "last")[0] / "optimizer")
    new = by_path(optimizer)
    np.testing.assert_array_equal(
        new["opt_state:update:0:nu:write.join.bias"], old["0:0:nu:write.bias"]
    )
    assert {int(value) for key, value in new.items() if key.endswith((":0:count", ":1:count"))} == {
        progress.step
    }


@pytest.mark.parametrize("change", ["size=", "ablation=mean_pooling", "seed=1"])
def test_a_released_run_refuses_a_conflicting_argument(released, change):
    flags = [flag for flag in released["shop"] if "aggregator" not in flag]
    assert "another config" in refusal(*flags, f"--config.{change}")


@pytest.mark.parametrize(
    "card",
    ["data/questions/*/dataset.json", "data/features/*/*/store.json", "run/*/best/*/card/metadata"],
)
def test_a_newer_version_is_refused_by_name(card, stored, tmp_path):
    for path in tmp_path.glob(card):
        write_json(path, read_json(path) | {"format": 99})
    message = refusal("eval", stored[0], "--split=train", "--data_dir", stored[1])
    assert "format version 99" in message and "Upgrade universal_vqa" in message
