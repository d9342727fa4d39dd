import pytest

from data_prep.datasets.custom import Custom
from tests.datasets.releases import save
from tests.helpers import refusal
from tests.scoring.commands import score_command, scored
from universal_vqa.scoring import choose_metric

ONE_IN_TEN = ["teal"] + ["green"] * 9


def files(folder, answers, prediction):
    save(folder / "a.jpg", "a picture")
    row = {"image": "a.jpg", "question": "What?", "answers": answers, "split": "val"}
    given = [{"question_id": 0, "answer": prediction}]
    return "custom", save(folder / "q.json", [row]), "val", save(folder / "p.json", given)


@pytest.mark.parametrize(
    ("answers", "prediction", "expected"),
    [
        (["two"], "2", 100),
        (["12"], "Twelve", 100),
        (["a dog"], "dog", 100),
        (["dog"], "The dog.", 100),
        (["Yes."], "yes", 100),
        (["t-shirt"], "T shirt", 100),
        (["sofa", "couch", "couch"], "sofa", 100),
        (ONE_IN_TEN, "teal", 30),
        (ONE_IN_TEN[:9], "green", 100),
        (["two", "2", *ONE_IN_TEN[2:]], "2", 60),
        (["a"], "the", 0),
        (["vitamin a"], "vitamin", 0),
        (["-5"], "5", 0),
        (["b+"], "b-", 0),
        (["1.5"], "15", 0),
    ],
)
def test_score_and_eval_mark_a_users_answers_alike(answers, prediction, expected, tmp_path):
    arguments = files(tmp_path, answers, prediction)
    assert scored(*arguments)["score"] == pytest.approx(expected)
    release = Custom(arguments[1])
    as_in_eval = choose_metric(release.protocol.metric)([*release.questions("val")], [prediction])
    assert as_in_eval.score == pytest.approx(expected)


def test_training_aims_at_what_votes_earn(tmp_path):
    release = Custom(files(tmp_path, ONE_IN_TEN, "")[1])
    assert [*release.targets(*release.questions("val")).items()] == [("green", 1), ("teal", 0.3)]


def test_the_official_vqa_rule_can_be_chosen_where_there_are_votes(tmp_path):
    assert scored(*files(tmp_path, ONE_IN_TEN, "teal"), "--metric=vqa_accuracy")["score"] == 30
    command = score_command(*files(tmp_path, ["teal"], "teal"))
    assert "has only one" in refusal(*command, "--metric=vqa_accuracy")
