import jax
import numpy as np

from tests import goldens
from tests.models import layouts
from universal_vqa.layers.counter import MOST, Counter
from universal_vqa.layers.state import ModelDef


def test_golden_features_and_gradients(open_golden):
    golden, model_def = open_golden("counter"), ModelDef(lambda _: Counter())
    scores, boxes = golden["input/scores"], golden["input/boxes"]

    def objective(params, scores):
        counter = model_def.build(params)
        features = counter(scores[:, None], boxes, np.ones(scores.shape, bool))[:, 0]
        return (features * golden["input/cotangent"]).sum(), features

    run = jax.jit(jax.grad(objective, (0, 1), has_aux=True))
    (gradients, d_scores), features = run(layouts.counter(golden.group("param")), scores)
    np.testing.assert_allclose(features, golden["out/features"], **goldens.EXACT)
    np.testing.assert_allclose(d_scores, golden["input_grad/scores"], **goldens.EXACT)
    for name, expected in layouts.counter(golden.group("grad")).items():
        np.testing.assert_allclose(gradients[name], expected, **goldens.EXACT, err_msg=name)

    fresh = {name: np.float64(array) for name, array in model_def.initialize(0)[0].items()}
    features = run(fresh, scores)[1]
    np.testing.assert_allclose(features, golden["out/features_at_init"], **goldens.EXACT)


def test_a_fresh_counter_counts_attended_boxes_and_a_duplicate_once():
    left = np.arange(12, dtype=np.float32) / 12
    boxes = np.stack([left, 0 * left, left + 0.05, 0 * left + 0.5], -1)
    boxes[-1] = boxes[0]
    counts = np.arange(1, MOST)
    scores = np.where(np.arange(12) < counts[:, None], 30, -30).astype(np.float32)
    with_duplicate = np.concatenate([scores[:, :-1], scores[:, :1]], 1)

    count = jax.jit(lambda scores: Counter()(scores, boxes[None], np.ones((1, 12), bool))[0])
    for features in (count(scores[None]), count(with_duplicate[None])):
        np.testing.assert_allclose(features, np.eye(MOST + 1)[counts], atol=1e-4)
