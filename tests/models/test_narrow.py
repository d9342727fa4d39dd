"""What the narrow recipes add: ground coordinates, orders of regions, a blank one, optimisers."""

import json
import random

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from data_prep.scenes.boxes import scene_boxes
from data_prep.scenes.layout import sample_scene
from data_prep.scenes.world import PALETTES
from universal_vqa.checkpoints.specs import ModelSpec
from universal_vqa.config import load_config
from universal_vqa.data.feature_store import Extractor, Regions
from universal_vqa.layers.spatial import ground_code, twice
from universal_vqa.models import Mac
from universal_vqa.models.interface import Batch, Sizes
from universal_vqa.training.optimizer import create_optimizer, muon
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


def test_the_second_pass_goes_from_front_to_back_and_skips_padding():
    top = np.array([[0.2, 0.9, 0.6, 0.4], [0.3, 0.5, 0.0, 0.0]])  # lower in the picture is nearer
    boxes = np.stack([top * 0 + 0.4, top, top * 0 + 0.5, top + 0.1], -1)
    read, mask = twice(top[..., None], boxes, np.array([[1, 0, 1, 1], [1, 1, 0, 0]], bool))
    assert mask.sum(1).tolist() == [6, 4]
    np.testing.assert_allclose(read[0, :6].T, [[0.2, 0.6, 0.4, 0.6, 0.4, 0.2], [0, 0, 0, 1, 1, 1]])
    np.testing.assert_allclose(read[1, :4].T, [[0.3, 0.5, 0.5, 0.3], [0, 0, 1, 1]])


@pytest.mark.parametrize("blank", [False, True])
def test_only_a_blank_region_lets_mac_tell_one_object_from_two_of_its_kind(blank):
    settings = {"word_width": 4, "question_width": 4, "steps": 1, "blank": blank}
    (mac := Mac(Sizes(4, 3, 5), **settings, rngs=nnx.Rngs(0))).eval()
    words, mask = np.full((2, 1), 2), np.array([[True, False], [True, True]])
    batch = Batch(words, np.ones(2, int), np.ones((2, 2, 3), "f"), np.ones((2, 2, 4)), mask)
    one, two = nnx.jit(Mac.__call__)(mac, batch).logits
    assert np.allclose(one, two, atol=1e-4) != blank


@pytest.mark.parametrize("model", ["ramen", "rn", "mac"])
def test_a_narrow_recipe_takes_another_optimiser(model):
    flags = ["--config.optimizer.name=sgd", "--config.optimizer.weight_decay=0"]
    config = load_config(f"configs/benchmark.py:model={model},narrow", flags)
    optimizer, params = create_optimizer(config.optimizer, lambda _: 0.5), np.ones(2, "f")
    update, _ = optimizer.update(params, optimizer.init(params), params)
    np.testing.assert_allclose(update, -0.5)


def test_muon_orthogonalises_at_adams_size_and_leaves_words_and_answers_to_adam():
    gradient = np.random.default_rng(0).standard_normal((16, 32), "f")
    params = dict.fromkeys(["hidden.kernels.0", "classifier.kernels.0", "words.vectors"], gradient)
    optimizer = muon(1.0)
    updates, _ = jax.jit(optimizer.update)(params, optimizer.init(params), params)
    hidden = updates.pop("hidden.kernels.0")
    np.testing.assert_allclose(np.linalg.svdvals(hidden), 0.2 * 32**0.5, rtol=0.35)
    for update in updates.values():  # Adam's first step knows only the signs
        np.testing.assert_allclose(update, -np.sign(gradient) * abs(update).mean(), rtol=1e-3)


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
