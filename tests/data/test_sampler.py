import numpy as np

from universal_vqa.data.sampler import mixture, shuffled, some_of_each


def epoch(sampler, number):
    return list(sampler.rows[number * sampler.epoch_size : (number + 1) * sampler.epoch_size])


def test_an_epoch_has_every_example_in_an_order_of_its_own():
    rows = np.arange(50)
    first, second = (epoch(shuffled(rows, seed=0), number) for number in (0, 1))
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second == epoch(shuffled(rows, seed=0), 1)
    assert second not in [epoch(shuffled(rows, seed=1), number) for number in (0, 1)]


def test_a_mixture_follows_its_weights():
    sampler = mixture([np.arange(10), np.arange(10, 100)], weights=[3, 1], seed=0)
    assert sum(row < 10 for row in epoch(sampler, 0)) == 75


def test_each_epoch_takes_other_questions_of_each_image():
    images = np.array([0, 1, 1, 2, 1, 1, 2, 1, 1])
    sampler = some_of_each(images, most=2, seed=0)
    epochs = [epoch(sampler, number) for number in range(3)]
    assert all(sorted(images[rows]) == [0, 1, 1, 2, 2] for rows in epochs)
    assert {row for rows in epochs for row in rows} == set(range(9))
