"""The answer targets and the three pre-training tasks, as arrays."""

import numpy as np
import pytest

from universal_vqa.data.sampler import StepRandom
from universal_vqa.data.sub_phrases import (
    MAX_TARGETS,
    choose_answers,
    sub_phrases,
    tabulate_targets,
)
from universal_vqa.data.vocabulary import RESERVED_WORDS, Vocabulary
from universal_vqa.models.encoder import MASK
from universal_vqa.tasks import pretraining

WORDS = [*RESERVED_WORDS, *"abcdefghijklmnopqrst"]


def chance(examples):
    return StepRandom(np.random.default_rng(0), examples, slice(None))


def rows(texts, width):
    return Vocabulary(WORDS, [], width).encode_texts(texts)


def test_two_black_cars():
    thirds = dict.fromkeys(["two", "2", "black", "cars", "car"], 1 / 3)
    two_thirds = dict.fromkeys(["two cars", "2 cars", "black cars"], 2 / 3)
    assert sub_phrases("two black cars") == {"two black cars": 1} | thirds | two_thirds


def test_articles_do_not_count_and_function_words_are_no_answers():
    parts = sub_phrases("man in a hat")
    assert parts["man in a hat"] == 1 and parts["man"] == parts["hat"] == pytest.approx(1 / 3)
    assert not parts.keys() & {"a", "in", "a hat"}
    assert sub_phrases("no") == {"no": 1}


def test_targets_stay_sparse_at_ninety_thousand_answers():
    phrases = {f"tall red thing{i} near tree{i % 300}": 1 + i % 3 for i in range(17_000)}
    answers = choose_answers(phrases, 90_000)
    ids = {answer: i for i, answer in enumerate(answers)}
    targets = tabulate_targets(list(phrases), ids)
    assert len(answers) == 90_000 and targets.scores.shape[1] <= MAX_TARGETS
    row = {answers[i]: score for i, score in zip(*(t[2] for t in targets), strict=True) if score}
    parts = sub_phrases("tall red thing2 near tree2")
    assert len(row) > 15 and row == pytest.approx({p: w for p, w in parts.items() if p in ids})


def test_a_very_long_answer_has_few_parts():
    assert len(sub_phrases(" ".join(f"word{i}" for i in range(60)))) < 100


def test_mlm_hides_fifteen_percent_and_never_nothing_or_padding():
    captions = rows(["a", " ".join("abcdefg"), " ".join(WORDS[2:])] * 200, 24)
    cloze = pretraining.masked_captions(captions, chance(600))
    masked = cloze.tokens == MASK
    assert masked.sum(1).tolist() == cloze.used.sum(1).tolist() == [1, 1, 3] * 200
    assert masked[2::3].any(0).tolist() == [True] * 20 + [False] * 4
    np.testing.assert_array_equal(cloze.tokens[~masked], captions.tokens[~masked])
    restored = cloze.tokens.copy()
    np.put_along_axis(restored, cloze.slots, cloze.hidden, 1)
    np.testing.assert_array_equal(restored, captions.tokens)


def test_mqa_puts_a_mask_for_each_answer_token_after_the_question():
    cloze = pretraining.masked_answers(rows(["a b c", "a"], 3), rows(["d", "e f"], 2))
    assert cloze.tokens.tolist() == [[2, 3, 4, MASK, 0], [2, MASK, MASK, 0, 0]]
    assert cloze.lengths.tolist() == [4, 3]
    assert cloze.hidden[cloze.used].tolist() == [5, 6, 7]


def test_itm_draws_half_of_its_captions_from_images_with_other_objects():
    objects, own = np.arange(4000) % 3, np.arange(4000)
    shown = pretraining.pair_with_others(own, objects, chance(4000))
    negative = shown != own
    assert 0.47 < negative.mean() < 0.53
    assert (objects[shown[negative]] != objects[negative]).all()
    assert (pretraining.pair_with_others(own, 0 * objects, chance(4000)) == own).all()
