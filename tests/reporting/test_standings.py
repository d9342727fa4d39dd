from types import SimpleNamespace

from universal_vqa.errors import UserError
from universal_vqa.evaluation.answers import Answered
from universal_vqa.reporting import standings


def seed(right, **facts):
    """Of a run that has the first `right` of 200 questions right."""
    blank = Answered(*[""] * len(Answered._fields))
    rows = [blank._replace(picture_key=str(i), mark=float(i < right)) for i in range(200)]
    entry = {"score": right / 2, "metric": "accuracy", "trained_on_split": False, "rows": rows}
    return SimpleNamespace(folder=None), SimpleNamespace(**entry | facts)


def read_answers(_, entry):
    if entry.rows is None:
        raise UserError("It has no table.")
    return entry.rows


def test_the_best_and_those_within_chance_of_it(monkeypatch):
    monkeypatch.setattr(standings, "read_answers", read_answers)
    rivals = [
        ([seed(149)], "within chance"),
        ([seed(150)], "best"),
        ([seed(100)], ""),
        ([seed(149), seed(60)], ""),
        ([seed(200, trained_on_split=True)], ""),
        ([seed(149, rows=None)], "not compared"),
        ([], ""),
    ]
    assert standings.standings([seeds for seeds, _ in rivals]) == [said for _, said in rivals]
    assert standings.standings([[seed(150)], []]) == ["", ""]
