import json

import pytest

from tests.datasets import releases
from tests.datasets.releases import save
from tests.helpers import finish, refusal, start, uvqa
from tests.scoring.commands import score_command, scored

# The true answers are 1, 2, 1, 2.
ENTRIES = [{"question_id": i, "answer": answer} for i, answer in enumerate("1211")]
FORMS = {
    "vqa.json": "\ufeff" + json.dumps(ENTRIES[::-1]),
    "gqa.json": json.dumps([{"questionId": str(i), "prediction": a} for i, a in enumerate("1211")]),
    "numbers.json": json.dumps(ENTRIES).replace('"1"', "1"),
    "floats.json": json.dumps(ENTRIES).replace('"1"', "1.0").replace("3", "3.0"),
    "lines.jsonl": "\n".join(map(json.dumps, ENTRIES)),
    "table.csv": "Question ID;Answer\r\n0;1\r\n1;2\r\n3;1\r\n2;1\r\n",
    "checker.txt": "1\r\n2\r\n1\r\n1\r\n",
}


@pytest.fixture
def clevr(tmp_path):
    return releases.write_clevr(tmp_path / "clevr", {"val": range(4), "test": range(4)})


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_predictions(name, clevr, tmp_path):
    (tmp_path / name).write_bytes(FORMS[name].encode())
    result = scored("clevr", clevr, "val", tmp_path / name)
    expected = {"dataset": "clevr", "split": "val", "metric": "accuracy", "score": 75, "count": 4}
    assert result.items() >= (expected | {"by_type": {"count": 75}}).items()


def test_missing_unknown_and_repeated_ids_are_named(clevr, tmp_path):
    given = save(tmp_path / "p.json", [{"question_id": i, "answer": "1"} for i in (0, 1, 1, 99)])
    message = refusal(*score_command("clevr", clevr, "val", given))
    assert "  2 missing: 2, 3\n  1 unknown: 99\n  1 repeated: 1\n" in message


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("p.json", json.dumps(ENTRIES)[:-9], "cut short"),
        ("p.json", '{"0": "1"}', "not in the expected layout"),
        ("p.json", '[{"question_id": 0, "answer": null}]', "record 1 is incomplete"),
        ("p.csv", "0,1\n", "the columns are '0', '1'"),
        ("p.csv", "question_id,guess\n0,1\n", "line 2"),
        ("p.txt", "1\n2\n", "2 lines, for 4 questions"),
        ("p.txt", "1\n2\n1\ndeux caf\xe9s\n", "line 4: this is not UTF-8"),
    ],
)
def test_unusable_predictions(name, text, cause, clevr, tmp_path):
    (tmp_path / name).write_text(text, "latin-1")
    assert cause in refusal(*score_command("clevr", clevr, "val", tmp_path / name))


def test_a_split_or_metric_that_cannot_be_scored(clevr, tmp_path):
    given = save(tmp_path / "p.json", ENTRIES)
    assert "no answers for test" in refusal(*score_command("clevr", clevr, "test", given))
    assert "only test, val" in refusal(*score_command("clevr", clevr, "dev", given))
    command = score_command("clevr", clevr, "val", given)
    assert "Choose from: accuracy." in refusal(*command, "--metric=vqa_accuracy")


def test_the_answer_key_is_found_beside_the_source(tmp_path):
    source = releases.write_tdiuc(tmp_path / "TDIUC", {"val": [0, 1]})
    given = save(
        tmp_path / "p.json", [{"question_id": 7 + i, "answer": releases.WORDS[i]} for i in (0, 1)]
    )
    assert scored("tdiuc", source, "val", given)["score"] == 100
    (tmp_path / "sample_answerkey.csv").write_text("one,0\r\nthree,1\r\n")
    (tmp_path / "._sample_answerkey.csv").write_text("what macOS leaves")
    assert scored("tdiuc", source, "val", given)["score"] == 50
    command = score_command("tdiuc", source, "val", given)
    assert "not an answer key" in refusal(*command, "--answer_key", given)


def test_gqas_choices_can_be_named(tmp_path):
    source = releases.write_gqa(tmp_path / "gqa", {"val_balanced": [1]})
    given = save(tmp_path / "p.json", [{"questionId": "01", "prediction": "5"}])
    assert "validity" not in scored("gqa", source, "val", given)["measures"]
    choices = save(tmp_path / "c.json", {"01": {"valid": ["5"], "plausible": []}})
    measures = scored("gqa", source, "val", given, "--choices", choices)["measures"]
    assert (measures["validity"], measures["plausibility"]) == (100, 0)


def test_custom_predictions_are_spelled_like_its_answers(tmp_path):
    save(tmp_path / "a.jpg", "a picture")
    table = save(tmp_path / "q.json", [{"image": "a.jpg", "question": "Is it?", "answer": "Yes"}])
    given = save(tmp_path / "p.json", [{"question_id": 0, "answer": "TRUE"}])
    assert scored("custom", table, "train", given)["score"] == 100


def test_the_apostrophe_that_guards_a_cell_is_not_part_of_its_answer(tmp_path):
    save(tmp_path / "a.jpg", "a picture")
    table = save(tmp_path / "q.json", [{"image": "a.jpg", "question": "Grade?", "answer": "+1"}])
    (tmp_path / "p.csv").write_text("question_id,prediction\n0,'+1")
    assert scored("custom", table, "train", tmp_path / "p.csv")["score"] == 100


def test_generated_data_is_not_reported_as_clevr(tiny_source, tmp_path, capsys):
    records = json.loads((tiny_source / "questions/CLEVR_val_questions.json").read_text())
    (tmp_path / "p.txt").write_text("\n".join(q["answer"] for q in records["questions"]))
    uvqa(*score_command("clevr", tiny_source, "val", tmp_path / "p.txt"))
    printed = capsys.readouterr().out
    assert "clevr" not in printed.lower() and "greater than" in printed and "100.00" in printed


def test_scoring_imports_nothing_heavy(clevr, tmp_path):
    command = score_command("clevr", clevr, "val", save(tmp_path / "p.json", ENTRIES))
    printed = finish(start(command, PYTHONPROFILEIMPORTTIME=1))
    modules = {line.rpartition("|")[2].strip() for line in printed.splitlines()}
    assert "msgspec" in modules and not modules & {"jax", "tensorflow_datasets", "spacy"}
