import contextlib
import json
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

import universal_vqa
from tests.helpers import refusal, saved_arrays, train_command, uvqa
from universal_vqa.config import load_config
from universal_vqa.serving.comparison import Comparison
from universal_vqa.training.train import create_task

# The first two are answers that word pieces alone would spell otherwise.
LABELS = {"t-shirt": (200, 30, 30), "café": (30, 160, 40), "red and blue": (30, 50, 210)}
QUESTION = "What is there?"


def picture(label, seed):
    noise = np.random.default_rng(seed).integers(-25, 25, (24, 24, 3))
    return Image.fromarray((LABELS[label] + noise).astype(np.uint8))


def prepare(folder, name, split_of):
    rows = ["image,question,answer,split"]
    for i, label in enumerate(list(LABELS) * 16):
        picture(label, i).save(folder / (file := f"COCO_val2014_{i:012}.png"))
        rows.append(f"{file},{QUESTION},{label},{split_of(i)}")
    (table := folder / f"{name}.csv").write_text("\n".join(rows), "utf-8")
    uvqa("prepare", "custom", "--source", table, "--name", name, "--data_dir", folder / "data")


def command(folder, run, *more):
    flags = ["--config.dataset=shop", *more]
    places = ["--data_dir", folder / "data", "--workdir", folder / run]
    return ["train", "--config=configs/pretrained.py", *flags, *places]


@pytest.fixture(scope="module")
def folder(tiny, tmp_path_factory):
    """With the data, a copy of the pretrained model, and a run that adapted it."""
    folder = tmp_path_factory.mktemp("adapted")
    prepare(folder, "shop", lambda i: "val" if i < 9 else "train")
    base = shutil.copytree(tiny, folder / "base")
    uvqa("extract", "shop", "--features=blip", "--from", base, "--data_dir", folder / "data")
    with (folder / "printed").open("w") as file, contextlib.redirect_stdout(file):
        uvqa(*command(folder, "run", "--config.batch_size=2", "--config.optimizer.rate=0.01"))
    return folder


def test_it_learns_new_answers_stores_only_its_adapters_and_reports_both_scores(folder):
    last = (folder / "printed").read_text().splitlines()[-1]
    assert last == "On shop/val: 0.00 before adapting, 100.00 after."
    assert all(name.endswith((".down", ".up")) for name in saved_arrays(folder / "run"))


def test_a_run_answers_with_its_moved_model_and_a_changed_one_is_refused(folder, copy):
    ask = "ask", folder / "run", folder / "COCO_val2014_000000000000.png", QUESTION
    weights = bytearray((copy / "model.safetensors").read_bytes())
    weights[-2] ^= 1
    (copy / "model.safetensors").write_bytes(weights)
    assert "does not hold the weights" in refusal(*ask, "--from", copy)
    moved = (folder / "base").rename(folder / "moved")
    try:
        assert "--from PATH" in refusal(*ask)
        model = universal_vqa.load(folder / "run", moved)
        ranked = model.answer([picture(label, 99) for label in LABELS], QUESTION)
    finally:
        moved.rename(folder / "base")
    assert [answers[0].answer for answers in ranked] == list(LABELS)


def test_the_pretrained_model_is_scored_reported_and_served_like_a_run(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert "--dataset NAME" in refusal("eval", "base")
    assert "another model" in refusal(
        "eval", "base", "--dataset=shop", "--data_dir=data", "--out=run"
    )
    uvqa("eval", "base", "--dataset=shop", "--data_dir=data")
    assert "SEEN IN ITS TRAINING" in capsys.readouterr().out
    (result,) = json.loads((folder / "runs/base/results.json").read_text())
    assert (result["score"], result["step"], result["zero_shot"]) == (0, 0, None)

    uvqa("report", "base", "--out=report", "--data_dir=data", "--examples=1")
    page = (folder / "report/report.html").read_text()
    assert "Seen in its training" in page and "What is there?" in page
    assert "Nothing is drawn" not in page
    (reply,) = Comparison([folder / "base"]).ask(picture("café", 0), QUESTION)
    assert (reply.member.name, len(reply.answers)) == ("base", 3)


def test_pictures_are_held_out_if_no_split_has_new_ones(folder):
    prepare(folder, "whole", lambda _: "train")
    config = load_config("configs/pretrained.py:dataset=whole")
    task = create_task(config, folder / "data")
    assert 0 < len(task.predictor.examples) == 48 - len(task.examples) < 20
    assert json.loads((folder / "run/config.json").read_text())["holdout"] == 0


def test_a_run_is_continued_only_by_its_own_config(folder):
    parent = f"--config.init_from={folder / 'run'}"
    task = create_task(load_config("configs/pretrained.py:dataset=shop", [parent]), folder / "data")
    jax.tree.map(np.testing.assert_array_equal, task.pretrained({}), saved_arrays(folder / "run"))
    assert "has rank 8" in refusal(*command(folder, "other", parent, "--config.rank=4"))
    other = train_command(folder / "data", folder / "other", dataset="shop")
    assert "configs/pretrained.py" in refusal(*other, parent)


def test_at_rank_zero_every_weight_has_a_change(folder):
    config = load_config("configs/pretrained.py:dataset=shop", ["--config.rank=0"])
    task = create_task(config, folder / "data")
    changes = {name: np.ones(x.shape, "f4") for name, x in task.model_def.params.items()}
    blip = task.spec.assemble(task.model_def.build(changes), task.frozen, "float32")
    np.testing.assert_allclose(
        blip.decoder.layers[1].attention.key.bias[...],
        task.frozen["decoder.layers.1.attention.key.bias"] + 1,
    )
    np.testing.assert_allclose(blip.output.kernel[...], task.frozen["output.kernel"] + 1)
