import csv
import json

import pytest
from PIL import Image

import universal_vqa
from tests.helpers import refusal, uvqa
from universal_vqa.inference.predictor import Predictor

COLOUR, COUNT = "What color is the top?", "How many cats?"


@pytest.fixture(autouse=True)
def _folder(model, expected, tmp_path, monkeypatch):
    """Three pictures and a broken one, and a model that is loaded already."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(universal_vqa, "load", lambda *_: model)
    (tmp_path / "shop").mkdir()
    for name, picture in zip(("a", "b c", "d"), expected["pictures"], strict=True):
        Image.fromarray(picture).save(f"shop/{name}.png")
    (tmp_path / "shop/broken.jpg").write_text("no picture")


def read(name):
    with open(name, newline="", encoding="utf-8") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def write_table(folder, rows):
    with (folder / "shop/asked.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("photo", "question", "note"), *rows])
    return "ask", "MODEL", "--questions=shop/asked.csv"


def test_every_question_is_asked_about_every_picture_in_order(model):
    uvqa(
        "ask", "MODEL", "shop/d.png", "shop", "shop/[a]*", "gone.jpg", COLOUR, COUNT, "--out=o.csv"
    )
    names = ["shop/d.png", "shop/a.png", "shop/b c.png", "shop/broken.jpg", "shop/d.png"]
    asked = [(name, q) for name in [*names, "shop/a.png", "gone.jpg"] for q in (COLOUR, COUNT)]
    assert [(row["image"], row["question"]) for row in read("o.csv")] == asked
    for row in read("o.csv"):
        if row["image"].endswith("jpg"):
            assert not row["prediction"] and row["image"] in row["error"]
        else:
            ((answer, score),) = model.answer(row["image"], [row["question"]] * 2, top=1)[0]
            assert (row["prediction"], row["error"]) == (answer, "")
            assert float(row["model_score"]) == pytest.approx(score, abs=1e-5)
            assert row["confidence"] == ""


def test_later_file_names_are_not_taken_for_questions(capsys):
    problem = refusal(
        "ask", "MODEL", "shop/a.png", "shop/broken.jpg", "shop/d.png", COUNT, "--top=1"
    )
    assert "broken.jpg is not a picture" in problem
    headings = capsys.readouterr().out.splitlines()[::2]
    assert headings == [f"shop/a.png: {COUNT}", f"shop/d.png: {COUNT}"]
    assert "and a question" in refusal("ask", "MODEL", "shop/a.png", "shop/b c.png")
    assert "pictures first" in refusal("ask", "MODEL", "shop/a.png", COUNT, "shop/d.png")
    uvqa("ask", "MODEL", "shop/a.png", "What is 2*3?", COUNT, "--top=1")
    assert "no pictures in *.gif" in refusal("ask", "MODEL", "*.gif", COUNT)


def test_a_table_keeps_its_order_and_text_and_each_picture_is_read_once(tmp_path, monkeypatch):
    notes = ["=1+1", "-2.5", 'two\nlines, "é"']
    rows = [(name, COLOUR, note) for note in notes for name in ("d.png", "A", "b c.png", "gone")]
    command, calls, extract = write_table(tmp_path, rows), [], Predictor._extract
    monkeypatch.setattr(Predictor, "_extract", lambda *given: calls.append(1) or extract(*given))
    uvqa(*command, "--out=o.csv")
    assert len(calls) == 3
    assert [row["note"] for row in read("o.csv")[::4]] == ["'=1+1", *notes[1:]]
    uvqa(*command, "--out=o.jsonl")
    lines = list(map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines()))
    assert [(line["photo"], line["question"], line["note"]) for line in lines] == rows
    assert [line["model_score"] is None for line in lines] == [False, False, False, True] * 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["o.csv", "o.jsonl", "shop"]


def test_an_interrupted_job_keeps_its_rows_and_continues(tmp_path, monkeypatch):
    command = write_table(tmp_path, [("a.png", "what " * (1 + i % 9), i) for i in range(24)])
    uvqa(*command, "--out=whole.csv")
    batches, rank = [], Predictor._rank

    def rank_or_stop(*given):
        batches.append(1)
        if len(batches) == 3:
            raise KeyboardInterrupt
        return rank(*given)

    monkeypatch.setattr(Predictor, "_rank", rank_or_stop)
    with pytest.raises(SystemExit):
        uvqa(*command, "--out=o.csv")
    assert read("o.csv") == read("whole.csv")[:16]
    assert "is unfinished" in refusal(*command, "--out=o.csv", "--choices=yes,no")
    with (tmp_path / "o.csv").open("a") as file:
        file.write("a.png,half a ro")
    uvqa(*command, "--out=o.csv")
    assert (read("o.csv"), len(batches)) == (read("whole.csv"), 4)


def test_bad_requests_are_refused_before_anything_is_written(tmp_path):
    command = write_table(tmp_path, [("a.png", COLOUR, ""), ("d.png", "", "")])
    assert "line 3: A question needs a word" in refusal(*command, "--out=o.csv")
    assert "would replace the questions" in refusal(*command, "--out=shop/asked.csv")
    assert "no earlier answers" in refusal("ask", "MODEL", "shop", COUNT, "--out=shop/asked.csv")
    assert "must end in" in refusal(*command, "--out=o.xlsx")
    assert "--out FILE" in refusal(*command)
    assert "no flag --otu" in refusal(*command, "--otu")
    assert not list(tmp_path.glob("*.csv"))
