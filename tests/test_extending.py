"""The manual's pages on extending and on the API, run from outside the checkout."""

import logging
import re
import shlex
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from PIL import Image

import universal_vqa
from tests.helpers import finish, refusal, saved_arrays, start, train_command, uvqa
from universal_vqa import plugins
from universal_vqa.files import read_json
from universal_vqa.serving.comparison import Comparison

DOCS = Path(__file__).parent.parent / "docs"
SHORT = ["--config.demo.scenes=60", "--config.epochs=1"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def commands(block):
    return [shlex.split(line)[1:] for line in block.splitlines() if line.startswith("uvqa")]


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """A user's working folder, with the examples in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNIVERSAL_VQA_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(plugins, "_allowed", set())
    for example in DOCS.glob("examples/*.py"):
        shutil.copy(example, tmp_path)
    for block in blocks("extending.md", "python"):
        (tmp_path / block.split()[1]).write_text(block)
    return tmp_path


def test_a_model_and_a_loss_train_and_open_only_when_allowed(outside):
    film, rubi, evaluate = commands(blocks("extending.md", "bash")[0])
    uvqa(*film, *SHORT)
    uvqa(*rubi, *SHORT, "--workdir=runs/rubi")
    ours, debiased = saved_arrays(Path("runs/film")), saved_arrays(Path("runs/rubi"))
    assert ours["blocks.0.norm.mean"].any()
    assert not ours["question_head.bias"].any() and debiased["question_head.bias"].any()

    plugins._allowed.clear()
    before = read_json(outside / "runs/film/results.json")
    assert "--import film" in refusal("eval", "runs/film")
    assert "--import film" in refusal("ask", "runs/film", "--image_id=CLEVR_val_000000", "What?")
    uvqa(*evaluate, "--batch_size=7")  # which would show batch statistics, or dropout
    assert read_json(outside / "runs/film/results.json") == before

    model = universal_vqa.load("runs/rubi", imports=["film"])
    answers = model.answer(model.stored_regions("CLEVR_val_000000"), "How many?", top=99)
    assert sum(score for _, score in answers) == pytest.approx(1, abs=1e-4)
    uvqa("report", "runs", "--out=report", "--examples=1", "--import=film")
    page = (outside / "report/report.html").read_text()
    assert "film:Film, loss=rubi:rubi_loss" in page and "Nothing is drawn" not in page


def test_stock_layers_give_the_same_run_on_two_devices(outside, tiny_data):
    values = {"optimizer__name": "sgd", "network__dropout": 0.3, "epochs": 1}
    one, two = (train_command(tiny_data, name, "film:Film", **values) for name in ("one", "two"))
    process = start(two, JAX_NUM_CPU_DEVICES=2)
    uvqa(*one)
    assert "2 x cpu" in finish(process)
    for name, array in saved_arrays(Path("one")).items():
        np.testing.assert_allclose(saved_arrays(Path("two"))[name], array, atol=1e-5, err_msg=name)


def test_a_reader_and_an_extractor_reach_the_page(outside, capsys):
    (folder := outside / "shapes").mkdir()
    lines = []
    for i, colour in enumerate(["red", "green", "blue"] * 4):
        Image.new("RGB", (8 + i, 8), colour).save(folder / f"{i}.png")
        lines.append(f"{i}|What color is the top?|{colour}")
    (folder / "train.txt").write_text("\n".join(lines[:9] * 40))
    (folder / "val.txt").write_text("\n".join(lines[9:]))
    Image.new("RGB", (20, 30), "blue").save("new.jpg")
    for command in commands(blocks("extending.md", "bash")[1]):
        plugins._allowed.clear()
        uvqa(*command)
    assert capsys.readouterr().out.splitlines()[-3].endswith("blue")
    (reply,) = Comparison([Path("runs/shapes")]).ask("new.jpg", "What color is the top?")
    assert reply.answers[0].answer == "blue"

    plugins._allowed.clear()
    assert "--import colours" in refusal("ask", "runs/shapes", "new.jpg", "What?", "--import=film")
    uvqa(
        "sweep",
        "comparison:small",
        "--models=film:Film",
        "--features=colours:Halves",
        "--out=s",
        "--list",
    )
    assert "model=film:Film,dataset=shapes" in capsys.readouterr().out


def test_fine_tuning_and_word_vectors_need_no_names(outside, tiny_data):
    (outside / "glove.txt").write_text("cube" + " 0.5" * 32)
    values = {"epochs": 1, "optimizer__rate": 1e-9}
    uvqa(
        *train_command(
            tiny_data, "a", "film:Film", max_answers=3, word_vectors="glove.txt", **values
        )
    )
    uvqa(*train_command(tiny_data, "b", "film:Film", init_from="a", **values))
    parent, child = saved_arrays(Path("a")), saved_arrays(Path("b"))
    assert parent["embed.embedding"].sum() == pytest.approx(16, abs=1e-3)
    np.testing.assert_allclose(child["head.kernel"][:, :3], parent["head.kernel"], atol=1e-6)
    np.testing.assert_allclose(child["head.bias"][3:], -8, atol=1e-6)


def frozen(learning_rate, expected):
    assert expected == -0.5 and callable(learning_rate)
    return optax.set_to_zero()


@pytest.mark.parametrize("name", ["lion", f"{__name__}:frozen"])
def test_any_optimiser(tiny_data, tmp_path, name):
    options = {} if name == "lion" else {"optimizer__options__expected": -0.5}
    uvqa(*train_command(tiny_data, tmp_path, "updn", optimizer__name=name, holdout=0, **options))
    first, second = (
        p for p in sorted(tmp_path.glob("checkpoints/last/*"), key=lambda p: int(p.name))
    )
    after = saved_arrays(tmp_path)
    shutil.rmtree(second)
    assert first.exists()
    assert np.array_equal(after["hidden.bias"], saved_arrays(tmp_path)["hidden.bias"]) == (
        name != "lion"
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("absent:Net", "Could not import absent"),
        ("film:Flim", "no model 'Flim'"),
        ("rubi:rubi_loss", "subclass of flax"),
    ],
)
def test_wrong_names_are_explained(outside, model, message):
    assert message in refusal("train", f"--config=benchmark.py:model={model},demo")


def test_the_api_page_runs_and_leaves_the_process_alone(outside, capsys, monkeypatch):
    jax.monitoring.clear_event_listeners()  # of the commands that other tests ran
    monkeypatch.setattr("ctypes.CDLL", None)
    monkeypatch.setattr(logging.getLogger("absl"), "level", logging.NOTSET)
    stdout, names = sys.stdout, {}
    for block in blocks("api.md", "python"):
        exec(block, names)
    assert sys.stdout is stdout and logging.getLogger("absl").level == logging.NOTSET
    assert (
        names["result"].dataset == "demo"
        and np.mean(names["losses"][-10:]) < 0.6 * names["losses"][0]
    )
    assert names["record"]["text"].endswith(b"?")
    printed = capsys.readouterr().out
    assert "train/loss" in printed and "epoch 1" not in printed
    last = (outside / "runs/short_demo/metrics.jsonl").read_text().splitlines()[-1]
    assert "held_out/score" in last


def test_every_export_has_a_docstring():
    assert all(getattr(universal_vqa, name).__doc__ for name in universal_vqa.__all__)
