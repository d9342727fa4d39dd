import numpy as np

from universal_vqa.data.order import Order, each_once, mixture


def epoch(order, number):
    steps = range(number * order.steps_per_epoch, (number + 1) * order.steps_per_epoch)
    return np.concatenate([order(step) for step in steps]).tolist()


def test_an_epoch_has_every_example_in_an_order_of_its_own():
    order = Order(each_once(50), batch_size=8, seed=0)
    assert sorted(epoch(order, 0)[:50]) == sorted(epoch(order, 1)[:50]) == list(range(50))
    assert epoch(order, 0) != epoch(order, 1)
    assert epoch(order, 1) == epoch(Order(each_once(50), 8, seed=0), 1)
    assert epoch(order, 1) != epoch(Order(each_once(50), 8, seed=1), 1)


def test_a_batch_can_be_larger_than_the_data():
    assert sorted(Order(each_once(3), batch_size=6, seed=0)(0)) == [0, 0, 1, 1, 2, 2]


def test_a_mixture_follows_its_weights():
    draw = mixture([np.arange(10), np.arange(10, 100)], weights=[3, 1])
    assert sum(row < 10 for row in epoch(Order(draw, batch_size=10, seed=0), 0)) == 75
