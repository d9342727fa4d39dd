import numpy as np
import pytest
from scipy import stats

from benchmarks.coverage import WORLDS, coverage
from universal_vqa.scoring.intervals import Marks, difference, estimate

TRIALS = 600  # so a coverage of 95 is measured within 2.7, at three standard errors


def marks(values, pictures=None, strata=None):
    rows = np.arange(len(values))
    pictures, strata = rows if pictures is None else pictures, strata or 0 * rows
    return Marks(np.array(values, float), np.array(pictures), np.array(strata))


@pytest.mark.parametrize("name", ["200 pictures", "partial marks", "mean over 4 types"])
def test_intervals_hold_the_truth_95_times_in_100(name):
    assert coverage(WORLDS[name], TRIALS) == pytest.approx((95, 95), abs=2.7)


@pytest.mark.parametrize("name", ["10 pictures", "score 98, 30 pictures"])
def test_with_few_pictures_they_err_on_the_wide_side(name):
    assert min(coverage(WORLDS[name], TRIALS)) > 95 - 2.7


def test_taking_questions_for_the_draws_would_miss_the_truth():
    world, rng = WORLDS["marks closely related"], np.random.default_rng(0)
    found = [estimate(marks(world.draw(rng)[0].values)).interval for _ in range(100)]
    assert sum(low <= world.truths[0] <= high for low, high in found) < 75


def test_with_one_question_a_picture_they_are_the_textbooks():
    first, second = np.random.default_rng(0).random((2, 2000)) < [[0.62], [0.6]]
    wilson = stats.binomtest(int(first.sum()), 2000).proportion_ci(method="wilson")
    assert estimate(marks(first)).interval == pytest.approx(100 * np.array(wilson), abs=0.01)
    found, student = difference(marks(first), marks(second)), stats.ttest_rel(1 * first, 1 * second)
    assert found.interval == pytest.approx(100 * np.array(student.confidence_interval()), abs=0.01)
    assert found.p_value == pytest.approx(student.pvalue, rel=0.02)


def test_asking_each_question_ten_times_adds_no_certainty():
    values = np.arange(50) % 3 == 0
    repeated = estimate(marks(values.repeat(10), np.arange(50).repeat(10)))
    assert repeated.interval == pytest.approx(estimate(marks(values)).interval)
    assert (repeated.count, repeated.pictures) == (500, 50)


def test_a_few_right_answers_prove_little():
    assert estimate(marks([1, 1, 1])).interval[0] < 50
    assert difference(marks([1, 1, 1]), marks([0, 0, 0])).could_be_chance
    assert difference(marks([1] * 40, [0] * 40), marks([0] * 40, [0] * 40)).could_be_chance
    assert difference(marks([1, 0]), marks([1, 0])).p_value == 1


def test_types_weigh_alike_and_unscored_questions_not_at_all():
    found = estimate(marks([1, 1, 1, 0, np.nan], strata=[0, 0, 0, 1, 1]))
    assert (found.score, found.count) == (50, 4)
