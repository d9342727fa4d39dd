import json
import logging
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image

import universal_vqa
from benchmarks.random_pictures import save_backbone
from tests.helpers import refusal, train_command, uvqa
from universal_vqa.errors import UserError
from universal_vqa.inference.extraction import Runner

COLOURS = {"red": (200, 30, 30), "green": (30, 160, 40), "blue": (30, 50, 210)}
TOP, BOTTOM = "What colour is the top?", "Which colour does the bottom have?"


def flag(top, bottom, seed):
    halves = np.array([COLOURS[top], COLOURS[bottom]]).repeat(20, 0)[:, None]
    return (halves + np.random.default_rng(seed).integers(-25, 25, (40, 50, 3))).astype(np.uint8)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A user's folder of two-coloured flags, from its table to a trained run."""
    folder, rows = tmp_path_factory.mktemp("flags"), ["image,question,answer"]
    for i, colours in enumerate(np.random.default_rng(0).choice(list(COLOURS), (90, 2))):
        Image.fromarray(flag(*colours, seed=i)).save(folder / f"{i}.png")
        rows += [f"{i}.png,{TOP},{colours[0]}", f"{i}.png,{BOTTOM},{colours[1]}"]
    (table := folder / "questions.csv").write_text("\n".join(rows))
    data, resnet = f"--data_dir={folder / 'data'}", save_backbone(folder / "resnet")
    features = ["--features=pyramid", "--from", resnet, "--grids=1,3", "--size=32"]
    uvqa("prepare", "custom", "--source", table, "--name=flags", data, *features)
    config = ["--config=configs/benchmark.py:dataset=flags,small", "--config.epochs=12"]
    uvqa("train", *config, data, "--workdir", folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def model(run):
    return universal_vqa.load(run)


def test_a_new_picture_is_answered_in_any_form(model, tmp_path):
    array = flag("blue", "red", seed=1000)
    Image.fromarray(array).save(path := tmp_path / "new.png")
    answers = model.answer(array, TOP)
    assert answers[0].answer == "blue"
    assert sorted(answer for answer, _ in answers) == sorted(COLOURS)
    assert 1 >= answers[0].score > answers[1].score >= answers[2].score >= 0
    for picture in (path, str(path), Image.open(path), array / 255):
        assert model.answer(picture, TOP) == answers


def test_many_questions_are_answered_as_each_is_alone(model):
    picture, questions = flag("green", "blue", seed=1001), [TOP, BOTTOM, BOTTOM] * 4
    ranked = model.answer(picture, questions, top=1)
    assert [best.answer for (best,) in ranked] == ["green", "blue", "blue"] * 4
    assert ranked[10][0].score == pytest.approx(model.answer(picture, BOTTOM)[0].score, abs=1e-5)
    assert model.answer(picture, []) == []


def test_choices_share_their_scores_and_a_table_is_answered(model, run, tmp_path):
    picture = flag("blue", "red", seed=1000)
    scores = dict(model.answer(picture, TOP))
    chosen = dict(model.answer(picture, TOP, choices=["Red", "green"]))
    assert chosen["Red"] == pytest.approx(scores["red"] / (scores["red"] + scores["green"]), 1e-3)
    with pytest.raises(UserError, match="cannot answer 'pink'"):
        model.answer(picture, TOP, choices=["red", "pink"])
    uvqa("ask", run, "--questions", run.parent / "questions.csv", "--out", tmp_path / "out.jsonl")
    rows = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert len(rows) == 180 and sum(row["prediction"] == row["answer"] for row in rows) > 170


def test_features_equal_the_prepared_ones_and_are_computed_once(model, run, monkeypatch):
    calls, call = [], Runner.__call__
    monkeypatch.setattr(Runner, "__call__", lambda *given: calls.append(1) or call(*given))
    for name in ("5.png", "6.png", "5.png"):
        computed, stored = model.regions(run.parent / name), model.stored_regions(name)
        np.testing.assert_allclose(computed.features, stored.features, rtol=1e-3)
        np.testing.assert_array_equal(computed.boxes, stored.boxes)
    assert len(calls) == 2


def test_new_lengths_counts_and_picture_sizes_compile_nothing(model, caplog):
    model.answer(flag("red", "red", 0), TOP)
    model.answer(flag("red", "red", 0), [TOP, BOTTOM])
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        model.answer(np.zeros((700, 90, 3)), "Top?")
        model.answer(np.ones((9, 31)), ["top " * count for count in range(1, 20)])
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text


@pytest.mark.parametrize("question", ["", " ?", "why " * 3000, [TOP, None]])
def test_what_is_no_question_is_refused(model, question):
    with pytest.raises(UserError, match=r"^(A|That) question"):
        model.answer(flag("red", "red", 0), question)


def test_the_command_finds_moved_weights_and_refuses_others(run, tmp_path, capsys):
    Image.fromarray(flag("red", "green", seed=1002)).save(path := tmp_path / "new.jpg")
    command = ["ask", run, path, TOP, "Which colour does the bottom stripe have?", "--top=1"]
    moved = shutil.move(run.parent / "resnet", tmp_path / "moved")
    try:
        assert "--from PATH" in refusal(*command)
        other = save_backbone(tmp_path / "other", seed=1)
        assert "does not hold the weights" in refusal(*command, "--from", other)
        uvqa(*command, "--from", moved)
    finally:
        shutil.move(moved, run.parent / "resnet")
    first, answer, second, _ = capsys.readouterr().out.splitlines()
    assert (first, answer.split()[1]) == (TOP, "red")
    assert "never seen in training: stripe" in second
    assert "and a question" in refusal("ask", run, path)


def test_a_run_on_oracle_features_takes_an_image_id(tiny_data, tiny_source, tmp_path, capsys):
    uvqa(*train_command(tiny_data, tmp_path))
    assert "--image_id" in refusal("ask", tmp_path, "photo.jpg", "How many?")
    assert "like CLEVR_train_000000" in refusal("ask", tmp_path, "--image_id=7", "How many?")
    asked = json.loads((tiny_source / "questions/CLEVR_val_questions.json").read_text())
    asked = [q for q in asked["questions"] if q["image_index"] == 0]
    capsys.readouterr()
    image = f"--image_id={asked[0]['image_filename']}"
    uvqa("ask", tmp_path, image, *(q["question"] for q in asked), "--json")
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    evaluated = json.loads((tmp_path / "predictions/tiny-val.json").read_text())[: len(asked)]
    assert [line["answers"][0]["answer"] for line in lines] == [p["answer"] for p in evaluated]


def test_importing_the_package_starts_no_jax():
    program = "import sys, universal_vqa.cli.ask; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
