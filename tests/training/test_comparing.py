"""What tells whether a score is good: baselines, ablations, confidence and `uvqa compare`."""

import csv
import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, logit

import universal_vqa
from data_prep.scenes.generate import generate
from tests.helpers import refusal, uvqa
from universal_vqa.checkpoints.calibration import Calibration, calibration_error
from universal_vqa.checkpoints.files import latest_metadata
from universal_vqa.config import load_config
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.question import Question
from universal_vqa.data.vocabulary import Rows
from universal_vqa.evaluation.baselines import shuffled_pictures
from universal_vqa.files import read_json
from universal_vqa.models import MODELS
from universal_vqa.scoring.accuracy import accuracy
from universal_vqa.scoring.summary import Scorer


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def answers(run):
    return table(run / "predictions" / "tiny-val.csv")


def result_of(run):
    return read_json(run / "results.json")[0]


@pytest.fixture(scope="module")
def blind(command, tmp_path_factory):
    """A run that sees no picture, and holds enough out for a calibration. Read it only."""
    workdir = tmp_path_factory.mktemp("blind")
    uvqa(*command(workdir, ablation="question_only", holdout=0.4))
    return workdir


def test_the_table_has_each_question_with_what_it_earned(unbroken, tiny_source):
    truth = read_json(tiny_source / "questions" / "CLEVR_val_questions.json")["questions"]
    rows, result = answers(unbroken), result_of(unbroken)
    assert [(row["picture"] + ".png", row["question"], row["truth"]) for row in rows] == [
        (each["image_filename"], each["question"], each["answer"]) for each in truth
    ]
    assert all(float(row["mark"]) == (row["truth"] == row["prediction"]) for row in rows)
    for kind, found in result["estimates"]["by_type"].items():
        assert found["count"] == sum(row["type"] == kind for row in rows)
        assert found["interval"][0] <= result["by_type"][kind] <= found["interval"][1]


def test_a_model_without_pictures_gains_nothing_from_them(blind, unbroken):
    gain = result_of(blind)["shuffled"]["gain"]
    assert (gain["difference"], gain["p_value"], gain["count"]) == (0, 1, 90)
    assert result_of(unbroken)["shuffled"]["by_type"] != result_of(unbroken)["by_type"]


@pytest.mark.parametrize(("looks", "asked_again"), [(True, 100), (False, 400)])
def test_all_pictures_are_shuffled_only_if_a_sample_leaves_doubt(looks, asked_again):
    pictures, asked = np.arange(200).repeat(2), []
    rows = Rows(pictures, pictures, pictures, pictures, pictures)  # `tokens` keep the true picture
    scorer = Scorer(accuracy, [Question("", "", "", [str(n)]) for n in pictures], pictures)

    def answer(rows):
        asked.extend(zip(rows.tokens, rows.image, strict=True))
        return list(map(str, rows.image if looks else rows.tokens))

    found = shuffled_pictures(answer, rows, scorer, scorer(list(map(str, pictures))).marks, 100)
    assert (found.count, len(asked), found.score) == (asked_again, asked_again, 0 if looks else 100)
    assert all(own != shown for own, shown in asked) and len(set(asked)) == asked_again // 2


@pytest.mark.parametrize("model", [*MODELS, "docs.examples.film:Film"])
def test_any_model_takes_the_blind_ablations(model):
    for ablation, hidden in {"question_only": "image", "image_only": "question"}.items():
        config = load_config(f"configs/benchmark.py:model={model},ablation={ablation}")
        assert config.without == hidden


@pytest.mark.parametrize("hidden", ["image", "question"])
def test_nothing_of_a_hidden_input_reaches_the_model(blind, hidden):
    spec, rng = dataclasses.replace(latest_metadata(blind).spec, without=hidden), np.random
    rows = spec.vocabulary.encode_texts(["Is there a red cube?", "How many?"])
    mask = np.array([[True, True, True], [True, False, False]])
    batch = spec.batch(rows, Regions(rng.rand(2, 3, spec.extractor.width), rng.rand(2, 3, 4), mask))
    same = [np.array_equal(*field) for field in batch]
    assert same == [hidden == "question"] * 2 + [hidden == "image"] * 3


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    chances = rng.random((2, 4000))
    marks, scores = 1.0 * (rng.random((2, 4000)) < chances), expit(3 * logit(chances) + 2)
    fitted = Calibration.fit(0, scores[0], marks[0], np.arange(4000, dtype=np.uint64))
    assert np.abs(fitted(scores[1]) - chances[1]).mean() < 0.02
    assert calibration_error(fitted(scores[1]), marks[1]) < 3
    assert calibration_error(scores[1], marks[1]) > 15
    by_hand = calibration_error(np.array([0.9, 0.9, 0.2, 0.2]), np.array([1, 0, 1, 1]))
    assert by_hand == pytest.approx(100 * (0.4 + 0.8) / 2)


def test_only_a_calibrated_run_speaks_of_confidence(blind, unbroken):
    assert {row["confidence"] for row in answers(unbroken)} == {""}
    assert result_of(unbroken)["calibration"] is None
    rows, model = answers(blind), universal_vqa.load(blind)
    confidences, marks = (np.array([float(r[key]) for r in rows]) for key in ("confidence", "mark"))
    expected = calibration_error(confidences, marks)
    assert result_of(blind)["calibration"]["error"] == pytest.approx(expected, abs=0.5)
    image = model.stored_regions(rows[0]["picture"])
    known, nonsense = model.answer(image, [rows[0]["question"], "asdf qwer"])
    assert known[0].confidence == pytest.approx(confidences[0], abs=1e-3)
    assert (nonsense[0].confidence, known[1].confidence) == (0, None)


def test_any_run_can_be_calibrated_later_on_pictures_that_are_new(run, tmp_path):
    generate(tmp_path / "more", scenes=20, seed=1)
    data = "--dataset=more", "--data_dir", tmp_path / "data"
    uvqa(
        "prepare",
        "clevr",
        "--source",
        tmp_path / "more",
        "--name=more",
        "--features=scene",
        *data[1:],
    )
    assert "may have learned from tiny/train" in refusal("eval", run, "--calibrate_on=train")
    assert "has 0 such" in refusal("eval", run, *data, "--split=train", "--calibrate_on=train")
    uvqa("eval", run, *data, "--calibrate_on=train")
    uvqa("eval", run, *data, "--split=train")
    _, new, fitted_to = read_json(run / "results.json")
    assert new["calibration"]["error"] > 0 and fitted_to["calibration"] is None
    rows = table(run / "predictions" / "more-train.csv")
    sure, right = (np.mean([float(row[key]) for row in rows]) for key in ("confidence", "mark"))
    assert sure == pytest.approx(right, abs=0.01)


def test_runs_are_compared_on_each_question(unbroken, blind, tmp_path, capsys):
    uvqa("compare", unbroken, blind, unbroken, "--json", "--out", tmp_path)
    found, itself, back = map(json.loads, capsys.readouterr().out.splitlines())
    first, second = result_of(unbroken), result_of(blind)
    assert found["difference"] == pytest.approx(first["score"] - second["score"])
    assert found["interval"] == pytest.approx([-end for end in reversed(back["interval"])])
    assert found["by_type"]["count"]["scores"] == pytest.approx(
        [first["by_type"]["count"], second["by_type"]["count"]]
    )
    assert (itself["difference"], itself["p_value"], itself["differing"]) == (0, 1, 0)
    pairs = zip(answers(unbroken), answers(blind), strict=True)
    differing = [
        (a["question"], b["prediction"]) for a, b in pairs if a["prediction"] != b["prediction"]
    ]
    assert (
        [(r["question"], r["second_prediction"]) for r in table(found["table"])] == differing != []
    )
    uvqa("compare", unbroken, unbroken, "--out", tmp_path)
    assert "could be chance" in capsys.readouterr().out


def test_what_cannot_be_compared_is_refused_with_the_cure(run, blind, tmp_path):
    assert "at least two" in refusal("compare", run)
    assert "has no scores" in refusal("compare", run, tmp_path / "gone")
    assert "only on tiny/val" in refusal("compare", run, blind, "--split=test")
    path = run / "predictions" / "tiny-val.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "no longer has the 90" in refusal("compare", run, blind)
    shutil.rmtree(path.parent)
    assert f"uvqa eval {run}" in refusal("compare", run, blind)
