import pytest

from tests.datasets.releases import save
from tests.helpers import uvqa
from tests.scoring.commands import score_command, scored
from universal_vqa.data.question import Question
from universal_vqa.scoring.blind import by_wording

ASKED = {"Is it day?": "yes", "How many cats?": "3", "What color is it?": "white", "Who?": "me"}


def files(folder, predictions):
    """Those four questions about each of twenty pictures."""
    rows = [
        {"image": f"{n}.jpg", "question": question, "answer": answer, "split": "val"}
        for n in range(20)
        for question, answer in ASKED.items()
    ]
    for n in range(20):
        save(folder / f"{n}.jpg", f"picture {n}")
    (given := folder / "p.txt").write_text("\n".join(predictions * 20))
    return "custom", save(folder / "q.json", rows), "val", given


def test_a_score_stands_by_answer_type_beside_the_rule(tmp_path):
    result = scored(*files(tmp_path, ["no", "3", "white", "me"]))
    assert result["by_type"] == {"number": 100, "other": 100, "yes/no": 0}
    assert result["guess"]["by_type"] == {"number": 0, "other": 50, "yes/no": 100}
    assert result["guess"]["gain"]["difference"] == 25
    other = result["estimates"]["by_type"]["other"]
    assert (result["count"], result["pictures"], other["count"]) == (80, 20, 40)


@pytest.mark.parametrize(
    ("predictions", "verdict"),
    [
        (["no", "3", "white", "you"], "WHICH COULD BE CHANCE"),
        (["no", "1", "red", "you"], "SO THE MODEL IS WORSE"),
        (list(ASKED.values()), ")"),
    ],
)
def test_the_gain_is_judged_in_words(predictions, verdict, tmp_path, capsys):
    uvqa(*score_command(*files(tmp_path, predictions)))
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "gain over" in line)
    assert line.endswith(verdict)


def test_a_guess_by_wording_follows_the_examples_that_begin_most_alike():
    taught = [("What color is the sky?", "blue")] * 5 + [("What color is it?", "red")] * 6
    taught += [("Is it day?", "no")] * 7 + [("What color is the cat?", "grey")]
    examples = [Question("", "", text, [answer]) for text, answer in taught]
    texts = ["what color is the cat", "What color are they?", "Who?"]
    asked = [Question("", "", text, ["secret"]) for text in texts]
    assert by_wording(asked, examples) == ["blue", "red", "no"]
