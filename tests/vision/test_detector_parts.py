import jax
import numpy as np
import pytest
from flax import nnx

from universal_vqa.config import load_config
from universal_vqa.layers.spatial import iou
from universal_vqa.layers.state import ModelDef
from universal_vqa.vision.boxes import moved_by, nms, offsets_between
from universal_vqa.vision.detection_metrics import Labels, Outcome, mean_average_precision, recall
from universal_vqa.vision.detector import DetectorSettings, FasterRcnn
from universal_vqa.vision.detector_loss import Objects, sample_anchors, sample_proposals
from universal_vqa.vision.resnet import ResNetSettings
from universal_vqa.vision.sampling import roi_align


def squares(*lefts, side=10):
    return np.float32([[left, 0, left + side, side] for left in lefts])


def test_overlaps_and_offsets_by_hand():
    np.testing.assert_allclose(iou(squares(0), squares(0, 5, 20)), [[1, 1 / 3, 0]])
    target = np.float32([[0, 0, 20, 5]])
    offsets = jax.jit(offsets_between)(squares(0), target)
    np.testing.assert_allclose(offsets, [[0.5, -0.25, np.log(2), -np.log(2)]], rtol=1e-6)
    np.testing.assert_allclose(jax.jit(moved_by)(squares(0), offsets), target, atol=1e-5)


def test_a_suppressed_box_suppresses_no_other():
    boxes, scores = squares(6, 3, 0, 30), np.float32([0.7, 0.8, 0.9, 0.1])
    kept, survived = jax.jit(nms, static_argnums=3)(boxes, scores, 0.5, 4)
    assert (kept[:3].tolist(), survived.tolist()) == ([2, 0, 3], [True, True, True, False])


def test_roi_align_reads_a_ramp_at_the_centres_of_its_bins():
    maps = np.stack(np.meshgrid(np.arange(9) + 0.5, np.arange(7) + 0.5), -1, dtype="f4")
    (crop,) = jax.jit(roi_align, static_argnums=2)(maps, np.float32([[1.2, 2, 7.2, 5]]), 3)
    np.testing.assert_allclose(crop, np.dstack(np.meshgrid([2.2, 4.2, 6.2], [2.5, 3.5, 4.5])), 1e-5)


def test_anchors_are_labelled_by_overlap():
    objects = Objects(squares(0, 100, 200), np.array([4, 7, -1]))  # the last is padding
    anchors = squares(0, 1, 4, 50, 107, 200)
    sample = jax.jit(sample_anchors, static_argnums=3)(jax.random.key(0), anchors, objects, 6)
    chosen, counts, classes, offsets = jax.device_get(sample)
    # Anchor 2 is in between, and anchor 4 is poor but its object's best.
    assert dict(zip(chosen[counts], classes[counts], strict=True)) == {
        0: 4,
        1: 4,
        3: -1,
        4: 7,
        5: -1,
    }
    np.testing.assert_allclose(offsets[chosen == 4], [[-0.7, 0, 0, 0]], atol=1e-6)


def test_a_quarter_of_the_proposals_are_positive_and_filling_never_counts():
    objects = Objects(squares(0), np.array([2]))
    proposals, real = squares(*[1] * 10, *[40] * 10), np.arange(20) % 10 < 5
    draw = jax.jit(sample_proposals, static_argnums=4)
    chosen, counts, classes, _ = jax.device_get(
        draw(jax.random.key(0), proposals, real, objects, 8)
    )
    assert real[chosen[counts]].all()
    assert sorted(classes[counts]) == [-1] * 5 + [2] * 2


def test_recall_and_average_precision_by_hand():
    truth = Labels(squares(0, 20, 40, 60), np.array([0, 0, 1, 1]))
    # A hit, its duplicate, a miss, a hit, and an object under the wrong class.
    found = Labels(squares(0, 1, 80, 21, 40), np.zeros(5, int))
    outcomes = [Outcome(truth, found, np.array([0.9, 0.8, 0.7, 0.6, 0.5]))]
    assert recall(outcomes) == 75
    assert mean_average_precision(outcomes) == pytest.approx(100 * ((1 + 2 / 3) / 2 + 0) / 2)
    twins = Labels(squares(0, 1), np.array([0, 0]))
    assert recall([Outcome(twins, Labels(squares(0), np.array([0])), np.ones(1))]) == 50


def test_the_papers_detector_gives_15_regions_of_2048_values():
    settings = DetectorSettings(**load_config("configs/detector_clevr.py").network.to_dict())
    resnet_101 = ResNetSettings(depths=(3, 4, 23, 3))
    create = lambda rngs: FasterRcnn(resnet_101, 96, settings, rngs=rngs)  # noqa: E731
    pixels = np.zeros((1, 600, 900, 3), np.uint8)
    features, boxes = jax.eval_shape(lambda: create(nnx.Rngs(0)).regions(pixels, np.float32))
    assert (features.shape, boxes.shape) == ((1, 15, 2048), (1, 15, 4))
    trained = {path for path in ModelDef(create).params if path.startswith("resnet.")}
    assert {path.split(".")[2] for path in trained} == {"1", "2", "3"}
    assert all(path.endswith(".kernel") for path in trained)


@pytest.mark.parametrize("threshold", [0.1, 0.7])
def test_an_accelerators_suppression_keeps_the_same_boxes(monkeypatch, threshold):
    rng = np.random.default_rng(0)
    boxes = jax.numpy.asarray(np.sort(rng.random((200, 2, 2), "f"), 1).reshape(200, 4))
    scores = np.where(rng.random(200) < 0.1, -np.inf, rng.integers(50, size=200)).astype("f")
    results = []
    for backend in ("cpu", "gpu"):
        monkeypatch.setenv("UVQA_KERNELS", backend)
        results.append(jax.jit(lambda scores: nms(boxes, scores, threshold, 60))(scores))
    np.testing.assert_equal(*jax.device_get(results))
    assert results[0][1].all() == (threshold == 0.7)
