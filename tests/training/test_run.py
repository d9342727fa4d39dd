"""A run's folder: what it holds, and what it refuses."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from data_prep.scenes.generate import generate
from tests.helpers import refusal, saved_arrays, train_command, uvqa
from universal_vqa.checkpoints.files import saved_steps
from universal_vqa.checkpoints.restore import restore
from universal_vqa.config import load_config
from universal_vqa.files import read_json
from universal_vqa.training.loop import Loop
from universal_vqa.training.train import create_task


def predictions(workdir):
    return read_json(workdir / "predictions" / "tiny-val.json")


def test_results_agree_with_the_predictions_and_the_source(unbroken, tiny_source):
    truth = read_json(tiny_source / "questions" / "CLEVR_val_questions.json")["questions"]
    predicted = predictions(unbroken)
    assert [str(p["question_id"]) for p in predicted] == [str(q["question_index"]) for q in truth]
    right = [p["answer"] == q["answer"] for p, q in zip(predicted, truth, strict=True)]
    counted = [
        r for r, q in zip(right, truth, strict=True) if q["program"][-1]["function"] == "count"
    ]
    (result,) = read_json(unbroken / "results.json")
    assert result["score"] == pytest.approx(100 * np.mean(right))
    assert result["by_type"]["count"] == pytest.approx(100 * np.mean(counted))
    assert (result["count"], result["features"]) == (len(truth), "scene")
    assert result["generated"] and not result["trained_on_split"]
    assert list(unbroken.glob("events.out.tfevents.*"))


@pytest.mark.parametrize("batch_size", [1, 7])
def test_a_copied_run_evaluates_alike_at_any_batch_size(run, unbroken, batch_size):
    shutil.rmtree(run / "predictions")
    uvqa("eval", run, "--batch_size", batch_size)
    assert predictions(run) == predictions(unbroken)
    assert len({prediction["answer"] for prediction in predictions(run)}) > 1
    assert read_json(run / "results.json") == read_json(unbroken / "results.json")


def test_a_score_on_the_training_split_is_marked(run, capsys):
    uvqa("eval", run, "--split=train")
    assert read_json(run / "results.json")[-1]["trained_on_split"]
    assert "TRAINED ON" in capsys.readouterr().out


def test_a_finished_run_trains_nothing_and_takes_more_epochs(run, command, capsys):
    (last, *_) = saved_steps(run, "last")
    uvqa(*command(run))
    assert "nothing to train" in capsys.readouterr().out
    assert saved_steps(run, "last")[0] == last and len(read_json(run / "results.json")) == 1
    uvqa(*command(run, epochs=3))
    assert int(saved_steps(run, "last")[0].name) == int(last.name) * 3 // 2


def flip_a_bit(item):
    """In the middle of its largest file."""
    path = max(filter(Path.is_file, item.rglob("*")), key=lambda path: path.stat().st_size)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_damaged_newest_checkpoint_falls_back(run, unbroken, command, capsys):
    newest = saved_steps(run, "last")[0]
    flip_a_bit(newest / "optimizer")
    uvqa(*command(run))
    assert f"{newest} is damaged" in capsys.readouterr().err
    np.testing.assert_equal(saved_arrays(run), saved_arrays(unbroken))
    assert (run / f"checkpoints/damaged/last-{newest.name}-1/weights").is_dir()


@pytest.mark.parametrize("item", ["card", "weights"])
@pytest.mark.parametrize("damage", [flip_a_bit, shutil.rmtree])
def test_damaged_weights_are_never_used(run, item, damage, caplog):
    newest, earlier = saved_steps(run, "last")
    damage(newest / item)
    assert restore(run, which="last").step == int(earlier.name)
    assert f"{newest} is damaged" in caplog.text
    damage(earlier / item)
    assert "No checkpoint in" in refusal("eval", run, "--checkpoint=last")
    assert saved_steps(run, "last") == [newest, earlier]


def test_a_changed_config_is_refused_with_the_difference(run, command):
    before = (run / "config.json").read_text()
    assert "seed: 0 -> 1" in refusal(*command(run, seed=1))
    assert "epochs: 2 -> 1" in refusal(*command(run, epochs=1))
    assert (run / "config.json").read_text() == before


def test_data_prepared_again_with_other_content_is_refused(run, command, tmp_path):
    generate(tmp_path / "other", scenes=40, seed=1)
    elsewhere = f"--data_dir={tmp_path / 'data'}"
    uvqa(
        "prepare",
        "clevr",
        "--source",
        tmp_path / "other",
        "--name=tiny",
        "--features=scene",
        elsewhere,
    )
    assert "tiny" in (message := refusal(*command(run), elsewhere)) and "has changed" in message


def test_a_folder_that_is_not_a_run_is_left_alone(command, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert "not a run" in refusal(*command(tmp_path))
    assert "no checkpoint" in refusal("eval", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]


def test_long_questions_are_cut_and_counted(tiny_data, tiny_source, caplog):
    caplog.set_level("INFO")
    tiny_task(tiny_data, max_tokens=9, holdout=0)
    asked = read_json(tiny_source / "questions" / "CLEVR_train_questions.json")["questions"]
    count = sum(len(question["question"].split()) > 9 for question in asked)
    assert f"{count} questions are cut to 9 tokens." in caplog.messages


def test_a_loss_that_is_not_finite_stops_the_run_before_it_is_saved(command, tmp_path):
    exploding = {"schedule__first_epochs": "1,1e38", "optimizer__rate": 0.5, "model": "updn"}
    message = refusal(*command(tmp_path, **exploding))
    (good,) = saved_steps(tmp_path, "last")
    # The second epoch's first step blows the weights up, and the next one meets them.
    assert f"finite at step {int(good.name) + 2}" in message
    assert all(np.isfinite(array).all() for array in saved_arrays(tmp_path).values())


def test_without_data_the_error_names_the_commands(tmp_path):
    message = refusal("train", "--config=configs/ramen_clevr.py", f"--workdir={tmp_path}")
    assert "uvqa prepare clevr --source CLEVR_v1.0_no_images.zip --features scene" in message
    assert "configs/ramen_clevr.py:demo" in message


def test_questions_without_features_are_an_error_unless_skipped(run, tiny_source, tmp_path):
    source = shutil.copytree(tiny_source, tmp_path / "source")
    scenes = read_json(path := source / "scenes" / "CLEVR_val_scenes.json")
    dropped = scenes["scenes"].pop()["image_filename"].removesuffix(".png")
    path.write_text(json.dumps(scenes))
    elsewhere = f"--data_dir={tmp_path / 'data'}"
    uvqa("prepare", "clevr", "--source", source, "--name=holed", "--features=scene", elsewhere)
    message = refusal("eval", run, "--dataset=holed", elsewhere)
    assert "10 of the 90 questions" in message and dropped in message
    uvqa("eval", run, "--dataset=holed", elsewhere, "--skip_missing")
    result = read_json(run / "results.json")[-1]
    assert (result["count"], result["skipped"]) == (80, 10)


def tiny_task(root, **values):
    _, config, _, _, *overrides = train_command(root, "", **values)
    return create_task(load_config(config.removeprefix("--config="), overrides), root)


def test_held_out_images_are_never_trained_on(tiny_data):
    task = tiny_task(tiny_data)
    (part,) = task.data.parts
    images = part.table.images.codes
    assert len(task.held_out) == (~part.chosen).sum() > 0
    assert not set(images[part.chosen]) & set(images[~part.chosen])


def test_word_vectors_start_the_table(tiny_data, tmp_path):
    (tmp_path / "glove.txt").write_text("cube" + " 0.5" * 32)
    task = tiny_task(tiny_data, word_vectors=tmp_path / "glove.txt")
    table = np.asarray(Loop(task).fresh_state().weights.params["question.words.vectors"])
    assert table[task.spec.vocabulary.word_ids["cube"]].tolist() == [0.5] * 32
    assert table.sum() == 16


def test_with_word_vectors_the_words_of_every_split_have_rows(tiny_source, tmp_path):
    path = shutil.copytree(tiny_source, tmp_path / "in") / "questions/CLEVR_val_questions.json"
    path.write_text(path.read_text().replace("How many", "How numerous"))
    data = ["--name=tiny", "--features=scene", "--data_dir", tmp_path / "data"]
    uvqa("prepare", "clevr", "--source", tmp_path / "in", *data)
    for source, has_row in {"glove.txt": True, "none": False}.items():
        words = tiny_task(tmp_path / "data", word_vectors=source).spec.vocabulary.words
        assert ("numerous" in words) == has_row


def test_a_share_of_the_data_makes_an_epoch(tiny_data):
    assert tiny_task(tiny_data, holdout=0, batch_size=10, epoch_share=0.25).steps_per_epoch == 10


def test_the_demo_makes_its_own_data_and_reports_beside_a_blind_guess(tmp_path, capsys):
    small = ["--config.demo.scenes=30", "--config.epochs=1", f"--data_dir={tmp_path / 'data'}"]
    uvqa("train", "--config=configs/ramen_clevr.py:demo", f"--workdir={tmp_path / 'run'}", *small)
    (result,) = read_json(tmp_path / "run" / "results.json")
    assert (result["dataset"], result["count"], result["generated"]) == ("demo", 60, True)
    assert result["guess"]["by_type"].keys() == result["by_type"].keys()
    assert "guess by template" in capsys.readouterr().out
