import json

import pytest
from PIL import Image

from data_prep.datasets.release import Release
from data_prep.prepare import prepare
from tests.helpers import refusal, uvqa
from universal_vqa.data.catalog import Protocol, open_dataset
from universal_vqa.data.question import Question
from universal_vqa.evaluation.results import Result, record_result
from universal_vqa.evaluation.submission import write_predictions
from universal_vqa.reporting.analysis.answers import is_sub_phrase

ANIMALS = ["dog", "cat", "cow", "pig", "hen", "fox", "goat", "bear", "duck", "deer", "ox", "rat"]
SYNTHETIC = [
    *((f"Is there a {animal}?", "yes" if animal < "e" else "no", "template") for animal in ANIMALS),
    ("What is parked?", "two black cars", "qasrl"),
    ("Who eats?", "2", "qasrl"),
]
HUMAN = [
    *((f"How many players scored {n} goals today?", "two", "") for n in range(12)),
    *(("What time?", "11:00", ""), ("What is red?", "car", ""), ("Is it?", "yes", "")),
    ("What is big?", "bus", ""),
]


class Listed(Release):
    protocol = Protocol("accuracy")

    def __init__(self, path, rows):
        super().__init__(path)
        self.rows = rows

    def splits(self):
        return ["train"]

    def questions(self, split):
        for place, (text, answer, method) in enumerate(self.rows):
            types = {"method": method} if method else {}
            yield Question(str(place), f"image{place // 2}", text, [answer], types)

    def collection(self, root):
        return "listed"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("analysis")
    prepare(Listed(root, SYNTHETIC), "captions", "made", root)
    prepare(Listed(root, HUMAN), "custom", "human", root)
    return root


def read(path):
    return json.loads(path.read_text())


def test_statistics_by_method_and_beside_human_questions(root, tmp_path, capsys):
    uvqa("analyze", "made", "human", "--points=0", "--data_dir", root, "--out", tmp_path)
    columns = read(tmp_path / "statistics.json")
    assert list(columns) == ["made: qasrl", "made: template", "made", "human"]
    assert columns["made: qasrl"] == {
        "questions": 2,
        "images": 1,
        "mean question length": 2.5,
        "mean answer length": 2,
        "distinct answers": 2,
        "answered yes (%)": 0,
        "answered no (%)": 0,
    }
    assert columns["made: template"]["answered yes (%)"] == 50
    assert columns["human"]["answers that no synthetic question has"] == 3  # "two" is "2"
    assert columns["human"]["questions with such an answer (%)"] == 100 * 3 / 16
    assert "18.8" in capsys.readouterr().out and not (tmp_path / "tsne.png").exists()


def test_questions_of_two_styles_keep_to_themselves(root, pipeline, tmp_path):
    uvqa("analyze", "made", "human", "--data_dir", root, "--out", tmp_path, "--pipeline", pipeline)
    neighbours = read(tmp_path / "neighbours.json")
    assert neighbours["made: template"]["neighbours from made (%)"] > 80
    assert neighbours["human"]["neighbours from human (%)"] > 70
    assert Image.open(tmp_path / "tsne.png").width > 1000


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("black", 1), ("2 cars", 1), ("car", 1), ("cars black", 0), ("ack", 0), ("red", 0), ("", 0)],
)
def test_sub_phrases_are_whole_words_in_order(answer, expected):
    assert is_sub_phrase(answer, "2 black cars") == expected


def test_true_answers_within_a_runs_predictions(root, tmp_path):
    run, dataset = tmp_path / "run", open_dataset(root, "human")
    run.mkdir()
    command = "analyze", "--run", run, "--data_dir", root, "--out", tmp_path
    assert "uvqa eval" in refusal(*command)

    file = run / "predictions/human-train.json"
    predictions = {"0": "2", "12": "night", "13": "a red car", "15": "business"}
    scored = {"dataset": "human", "split": "train", "features": "scene", "metric": "accuracy"}
    record_result(run, Result(**scored, score=0, step=1, train_splits=[]))
    write_predictions(file, dataset, predictions)
    uvqa(*command)
    (rates,) = read(tmp_path / "sub_phrases.json").values()
    assert list(rates.values())[:4] == [4, 25, 25, 50]
    assert rates["examples"] == [{"question": "What is red?", "answer": "car", "said": "red car"}]

    write_predictions(file, dataset, predictions | {"99": "no"})
    assert "has changed" in refusal(*command)


def test_bad_requests(root, tmp_path):
    command = "analyze", "--data_dir", root, "--out", tmp_path
    assert "--run RUN" in refusal(*command)
    assert "No dataset 'other'" in refusal(*command, "other")
    assert "--points" in refusal(*command, "made", "--points=-1")
