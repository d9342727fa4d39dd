"""`uvqa score` on the cases that the official scorers were run on."""

import json

import pytest

from tests.datasets import releases
from tests.datasets.releases import save
from tests.scoring.commands import scored
from universal_vqa.data.question import Question
from universal_vqa.scoring import METRICS, vqa_text

VERSIONS = [("2021", "vqa_accuracy"), ("2016", "vqa_accuracy_2016")]


@pytest.fixture
def cases(reference):
    return lambda name: json.loads((reference / f"data/metric_cases/{name}.json").read_bytes())


def rounded(scores):
    return {name: round(score, 2) for name, score in scores.items()}


def test_golden_vqa_normalisation(cases):
    for case in cases("vqa_normalisation"):
        assert vqa_text.drop_punctuation(case["text"]) == case["after_punctuation"]
        assert vqa_text.respell_words(case["after_punctuation"]) == case["normalised"]


@pytest.mark.parametrize(("year", "metric"), VERSIONS)
def test_golden_vqa_cases(year, metric, cases):
    for case in cases("vqa_accuracy")["cases"]:
        score = METRICS[metric]([Question("", "", "", case["answers"])], [case["prediction"]]).score
        assert score == case[f"accuracy_{year}"], case


@pytest.mark.parametrize(("year", "metric"), VERSIONS)
def test_golden_vqa_totals(year, metric, cases, tmp_path):
    file = cases("vqa_accuracy")
    annotations = [
        releases.vqa_annotation(i, answers=case["answers"])
        | {name: case[name] for name in ("question_id", "question_type", "answer_type")}
        for i, case in enumerate(file["cases"])
    ]
    asked = [annotation | {"question": "What?"} for annotation in annotations]
    save(tmp_path / "OpenEnded_mscoco_val2014_questions.json", {"questions": asked})
    save(tmp_path / "mscoco_val2014_annotations.json", {"annotations": annotations})
    given = [{"question_id": c["question_id"], "answer": c["prediction"]} for c in file["cases"]]
    result = scored("vqa1", tmp_path, "val", save(tmp_path / "p.json", given), "--metric", metric)
    assert file[f"totals_{year}"] == {
        "overall": result["score"],
        "perAnswerType": result["by_type"],
        "perQuestionType": result["breakdowns"]["question_type"],
    }


@pytest.mark.parametrize("scenario", range(6))
def test_golden_tdiuc(scenario, cases, reference, tmp_path):
    case = cases("tdiuc")[scenario]
    rows = [(q["question_id"], 1, q["question_type"], q["answer"]) for q in case["questions"]]
    releases.write_tdiuc_split(tmp_path, "val", rows)
    given = [
        {"question_id": q["question_id"], "answer": q["prediction"]} for q in case["questions"]
    ]
    key = ["--answer_key", reference / "data/tdiuc/sample_answerkey.csv"]
    result = scored("tdiuc", tmp_path, "val", save(tmp_path / "p.json", given), *key)
    measures = rounded(result["measures"])
    assert case["expected"] == {
        "simple_accuracy": measures["simple_accuracy"],
        "plain": {
            "per_type": rounded(result["by_type"]),
            "arithmetic_mpt": round(result["score"], 2),
            "harmonic_mpt": measures["harmonic_mpt"],
        },
        "normalised": {
            "per_type": rounded(result["breakdowns"]["normalised"]),
            "arithmetic_mpt": measures["arithmetic_nmpt"],
            "harmonic_mpt": measures["harmonic_nmpt"],
        },
    }


@pytest.mark.parametrize("name", ["real", "edited"])
def test_golden_gqa(name, cases, reference, tmp_path):
    case, source = cases("gqa")[name], reference / "data/gqa"
    predictions = source / "testdev_balanced_predictions.json"
    if name == "edited":
        source = save(tmp_path / "testdev_balanced_questions.json", case["questions"]).parent
        save(tmp_path / "testdev_choices.json", case["choices"])
        predictions = save(tmp_path / "p.json", case["predictions"])
    result, expected = scored("gqa", source, "testdev", predictions), case["expected"]
    for theirs, ours in {
        "StructuralType": result["by_type"],
        "SemanticType": result["breakdowns"]["semantic"],
        "Length": result["breakdowns"]["length"],
        "Steps": result["breakdowns"]["steps"],
    }.items():
        groups = expected.pop(f"accuracyPer{theirs}")
        assert ours == pytest.approx({group: score for group, (score, _) in groups.items()})
        assert result["count"] == sum(count for _, count in groups.values())
    assert {"accuracy": result["score"]} | result["measures"] == pytest.approx(expected)
