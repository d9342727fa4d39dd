import itertools
import json

import pytest

from data_prep.captions.pipeline import load_pipeline
from data_prep.captions.records import Pair
from data_prep.captions.rewriting.options import Rewriting
from data_prep.captions.rewriting.pairs import PLACES, RELATIONS, THINGS, read_text_pairs
from data_prep.captions.rewriting.stream import rewritten
from tests.helpers import refusal, uvqa
from universal_vqa.config import load_config
from universal_vqa.errors import UserError
from universal_vqa.text.t5_prompts import PARAPHRASE
from universal_vqa.training.train import create_task

DEMO = "configs/rewriter.py:demo"


def write(path, text):
    path.write_text(text, "utf-8")
    return path


def lessons(path, text):
    return [lesson[:2] for lesson in read_text_pairs(write(path, text))]


def test_paraphrases_in_plain_columns_and_in_quoras(tmp_path):
    forth, back = (f"{PARAPHRASE} Why, sir?", "How come?"), (f"{PARAPHRASE} How come?", "Why, sir?")
    assert lessons(tmp_path / "a.csv", 'Target,Source\nHow come?,"Why,  sir?"\n,Who?') == [forth]
    quora = "id\tquestion1\tquestion2\tis_duplicate\n1\tWhy, sir?\tHow come?\t1\n2\tWho?\tWhen?\t0"
    assert lessons(tmp_path / "b.tsv", quora) == [forth, back]


def test_translations_are_taught_both_ways_and_held_out_together(tmp_path):
    expected = [
        ("translate English to French: Where?", "Où ?"),
        ("translate French to English: Où ?", "Where?"),
    ]
    assert lessons(tmp_path / "a.csv", "English;French;German\nWhere?;Où ?;") == expected
    opus = json.dumps({"translation": {"en": "Where?", "fr": "Où ?"}})
    assert lessons(tmp_path / "b.jsonl", opus) == expected
    assert len({lesson.group for lesson in read_text_pairs(tmp_path / "a.csv")}) == 1


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "Why?,How come?", "'How come.*'. Name the columns"),
        ("a.csv", "source,target", "no pair of sentences"),
        ("a.csv", "question1,question2,is_duplicate\nA?,B?,maybe", "line 2: is_duplicate must"),
        ("a.jsonl", '{"source": "A?", "target": ["B?"]}', "line 1: .* is not a sentence"),
        ("a.jsonl", '{"source": "A?", "target": "B?"}\n{"source": "C?"}', "line 2: .* no pair"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(name, text, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        read_text_pairs(write(tmp_path / name, text))


def test_pairs_must_be_given(tmp_path):
    command = "train", "--config=configs/rewriter.py", f"--workdir={tmp_path}"
    assert "--config.pairs=FILE" in refusal(*command)
    assert "There is no file" in refusal(*command, "--config.pairs=absent.csv")


def test_long_pairs_are_left_out_whole(tmp_path, caplog):
    caplog.set_level("INFO", "universal_vqa")
    file = write(tmp_path / "a.csv", f"source,target\nWhy?,How come?\nWho?,{'very ' * 60}long?")
    task = create_task(load_config(DEMO, [f"--config.pairs={file}", "--config.holdout=0"]))
    assert [pair.target for pair in task.pairs] == ["How come?"]
    assert task.sentences.target.shape == (1, 4)
    assert "1 sentences are longer" in caplog.text


def test_a_run_learns_a_rewrite_and_then_serves_as_a_checkpoint(pipeline, tmp_path):
    rows = [
        f"Is there a {a} {where} the {b}?,Can you see a {a} {where} the {b}?"
        for a, where, b in itertools.product(THINGS, RELATIONS, PLACES)
    ]
    file = write(tmp_path / "pairs.csv", "\n".join(["source,target", *rows * 12]))
    run, values = tmp_path / "run", [f"--config.pairs={file}", "--config.epochs=5"]
    uvqa(
        "train",
        f"--config={DEMO}",
        f"--workdir={run}",
        "--config.network.decoder_layers=1",
        "--config.optimizer.rate=5e-3",
        *values,
    )
    (result,) = json.loads((run / "results.json").read_text())
    assert result["count"] > 20 and result["score"] > 80

    pair = Pair("a.jpg", "Is there a cow near the fence?", "yes", "yes/no", "template", "")
    added = list(rewritten([pair], Rewriting(str(run)), load_pipeline(pipeline), 0))[1:]
    assert added == [
        pair._replace(question="Can you see a cow near the fence?", method="paraphrase")
    ]

    further = create_task(load_config(DEMO, [*values, f"--config.checkpoint={run}"]))
    assert further.pretrained({}).keys() >= {"words", "decoder.norm.scale"}
    assert "does not answer questions" in refusal("eval", run)
