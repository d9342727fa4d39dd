"""Values that can be worked out by hand, and properties of every metric."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.datasets.clevr import FAMILIES
from universal_vqa.data.question import Question
from universal_vqa.scoring import METRICS
from universal_vqa.scoring.vqa_text import normalise

SEEDED = settings(derandomize=True, deadline=None, max_examples=40)


def question(answers, types=None, number="0", **details):
    return Question(number, "", "", answers, types or {}, details)


def gqa_question(number, answer, structural="query", template="", **details):
    types = {"structural": structural, "template": template}
    types |= dict.fromkeys(("semantic", "length", "steps"), "1")
    details = {"balanced": True, "group": None, "entailed": []} | details
    return question([answer], types, number, **details)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The  T-shirt!", "t shirt"),
        ("1,200-ft", "1200ft"),
        ("2.5 in.", "2.5 in"),
        ("none, Ten", "0 10"),
        ("dont Im somebody'd", "don't im somebodyd"),
        ("." * 33, "."),
    ],
)
def test_vqa_normalisation(text, expected):
    assert normalise(text) == expected


@pytest.mark.parametrize(("matches", "score"), list(enumerate([0, 30, 60, 90, 100, 100])))
def test_vqa_marks(matches, score):
    asked = question(["two"] * matches + ["cat"] * (10 - matches))
    assert METRICS["vqa_accuracy"]([asked], ["2"]).score == pytest.approx(score)


def test_vqa_ties_round_up():
    asked = [question(["yes"] * 10)] * 32
    assert METRICS["vqa_accuracy"](asked, ["yes"] + ["no"] * 31).score == 3.13


def test_the_two_vqa_rules_differ_on_unanimous_answers():
    asked = [question(["yes"] * 10)]
    assert METRICS["vqa_accuracy"](asked, ["Yes"]).score == 0
    assert METRICS["vqa_accuracy_2016"](asked, ["Yes"]).score == 100


@SEEDED
@given(st.lists(st.sampled_from("xyz"), min_size=2, max_size=12), st.sampled_from("xyz"))
def test_vqa_accuracy_is_the_mean_over_leaving_each_person_out(answers, prediction):
    others = [answers[:i] + answers[i + 1 :] for i in range(len(answers))]
    expected = 100 * sum(min(1, rest.count(prediction) / 3) for rest in others) / len(answers)
    assert METRICS["vqa_accuracy"]([question(answers)], [prediction]).score == pytest.approx(
        expected, abs=0.005
    )


def test_clevrs_families_and_query_types():
    functions = ["less_than", "greater_than", "equal_integer", "equal_size", "query_size", "count"]
    asked = [question(["1"], {"function": name, "family": FAMILIES[name]}) for name in functions]
    score = METRICS["accuracy"](asked, list("100110"))
    shared = {"compare attribute": 100, "query attribute": 100, "count": 0}
    assert score.by_type == pytest.approx(shared | {"compare integer": 100 / 3})
    comparisons = {"less than": 100, "greater than": 0, "equal integer": 0}
    assert score.breakdowns["query_type"] == shared | comparisons


def test_tdiucs_means():
    asked = [question([answer], {"question_type": "color"}) for answer in "rrrb"]
    asked += [question([a], {"question_type": "count"}, outside_key=a != "1") for a in "11yz"]
    score = METRICS["mean_per_type"](asked, list("rrrr1xyz"))
    assert (score.score, score.by_type) == (50, {"color": 75, "count": 25})
    assert score.breakdowns["normalised"] == {"color": 50, "count": 25}
    assert score.measures == pytest.approx(
        {
            "harmonic_mpt": 37.5,
            "arithmetic_nmpt": 37.5,
            "harmonic_nmpt": 100 / 3,
            "simple_accuracy": 50,
        }
    )


def test_gqas_measures():
    choices = {"valid": ["red", "blue"], "plausible": ["red"]}
    asked = [
        gqa_question("1", "red", group="color", entailed=["1", "2", "4"], **choices),
        gqa_question("2", "red", group="color", entailed=["1"], **choices),
        gqa_question("3", "shape", "choose", "twoCommon", valid=[], plausible=[]),
        gqa_question("4", "yes", balanced=False),
    ]
    predictions = ["red", "blue", "shape", "yes"]
    score = METRICS["gqa_accuracy"](asked, predictions)
    assert (score.score, score.questions) == (pytest.approx(200 / 3), 3)
    assert score.measures == pytest.approx(
        {"binary": 100, "open": 50, "validity": 100, "plausibility": 200 / 3}
        | {"consistency": 50, "distribution": 0.005}
    )
    assert "consistency" not in METRICS["gqa_accuracy"](asked[:3], predictions[:3]).measures


@pytest.mark.parametrize("metric", METRICS)
@SEEDED
@given(st.lists(st.tuples(*[st.sampled_from("xyz")] * 2, st.text()), min_size=1), st.randoms())
def test_order_changes_nothing_and_the_truth_scores_100(metric, rows, rng):
    pairs = []
    for number, (kind, answer, other) in enumerate(rows):
        asked = gqa_question(str(number), answer, kind, group=kind)
        asked = asked._replace(answers=[answer] * 10, types=asked.types | {"question_type": kind})
        pairs.append((asked, rng.choice([answer, other])))
    questions, predictions = zip(*pairs, strict=True)
    score = METRICS[metric](questions, predictions)
    shuffled = METRICS[metric](*zip(*rng.sample(pairs, len(pairs)), strict=True))
    assert 0 <= score.score <= 100 and score.questions == len(rows)
    assert (shuffled.score, shuffled.by_type) == (score.score, score.by_type)
    assert shuffled.measures == pytest.approx(score.measures)
    assert METRICS[metric](questions, [q.answers[0] for q in questions]).score == 100
