"""What the narrow recipes add: ground coordinates, an order of the regions, and SOAP."""

import json
import random

import jax
import numpy as np
import optax

from data_prep.scenes.boxes import scene_boxes
from data_prep.scenes.layout import sample_scene
from data_prep.scenes.world import PALETTES
from universal_vqa.checkpoints.specs import ModelSpec
from universal_vqa.data.feature_store import Extractor, Regions
from universal_vqa.layers.spatial import ground_code
from universal_vqa.training.soap import soap


def relations_decided(scenes):
    """The share of pairs that the code orders rightly: to the right, and to the back."""
    boxes = [scene_boxes(scene) for scene in scenes]
    codes = np.asarray(ground_code(np.vstack(boxes)))
    marks = []
    for scene, code in zip(scenes, np.split(codes, np.cumsum([*map(len, boxes)])), strict=False):
        right, behind = (scene["relationships"][name] for name in ("right", "behind"))
        for i, j in zip(*np.triu_indices(len(code), 1), strict=True):
            marks.append((code[j, :2] > code[i, :2]) == [j in right[i], j in behind[i]])
    return np.mean(marks, 0)


def test_ground_coordinates_decide_the_relations():
    scenes = [sample_scene(random.Random(seed), PALETTES["all"]) for seed in range(200)]
    assert relations_decided(scenes).min() > 0.997


def test_ground_coordinates_decide_the_relations_of_real_scenes(reference):
    path = reference / "data/CLEVR_v1.0/scenes/CLEVR_val_scenes.json"
    assert relations_decided(json.loads(path.read_bytes())["scenes"]).min() > 0.997


def test_sorted_regions_keep_their_features_and_padding_comes_last():
    spec = ModelSpec("ramen", {}, None, Extractor("paint", 1), "ground", sort_regions=True)
    left = np.array([[0.7, 0.1, 0.4, 0.0]])
    boxes = np.stack([left, left * 0 + 0.4, left + 0.1, left * 0 + 0.5], -1)
    features, seen, mask = spec.visible(Regions(10 * left[..., None], boxes, left > 0))
    np.testing.assert_allclose(features[0, :, 0], [1, 4, 7, 0], rtol=1e-6)
    np.testing.assert_allclose(seen[0, :, 0], [0.1, 0.4, 0.7, 0], rtol=1e-6)
    assert mask.tolist() == [[True, True, True, False]]


def descend(optimizer, loss, start, steps):
    def step(carry, _):
        updates, state = optimizer.update(jax.grad(loss)(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    return jax.lax.scan(step, (start, optimizer.init(start)), length=steps)[0][0]


def test_soap_is_adam_on_vectors_and_on_axes_that_are_too_long():
    start = {"bias": np.arange(3, dtype="f"), "table": np.arange(20, dtype="f").reshape(4, 5)}

    def loss(params):
        return sum(jax.numpy.sin(x).sum() for x in params.values())

    ours, adam = soap(0.1, longest_axis=3), optax.adam(0.1, b2=0.99)
    ends = (descend(optimizer, loss, start, 5) for optimizer in (ours, adam))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), *ends)


def test_soap_is_adam_in_the_eigenvectors_of_the_earlier_gradients():
    first, second = np.random.default_rng(0).standard_normal((2, 4, 4), "f")
    optimizer = soap(1.0, b1=0.0, b2=0.5)
    _, state = optimizer.update(first, optimizer.init(first))
    update, _ = optimizer.update(second, state)

    rows, columns = (np.linalg.eigh(x @ x.T)[1] for x in (first, first.T))
    rotated = rows.T @ second @ columns
    variance = (first**2 + 2 * rotated**2) / 3
    np.testing.assert_allclose(update, -rows @ (rotated / variance**0.5) @ columns.T, atol=1e-3)
