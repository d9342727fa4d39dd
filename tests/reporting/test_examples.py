import base64
import html
import io
import json
import re
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

import universal_vqa
from data_prep.features.scene import VALUES
from data_prep.illustrations import sketch
from data_prep.scenes.drawing import COLOURS
from tests.helpers import uvqa
from tests.reporting.records import MARKUP, at, cells
from universal_vqa.data.feature_store import Regions
from universal_vqa.inference.evidence import Evidence, View, explain
from universal_vqa.reporting.drawing import draw_views

QUESTION = "What **y** is it?"
HALVES = np.array([[0, 0, 0.5, 1], [0.5, 0, 1, 1]])


def page_of(run, out, *flags):
    uvqa("report", run, "--out", out, *flags)
    return (out / "report.html").read_text("utf-8")


def pictures(page):
    files = re.findall(r"webp;base64,([^\"]+)", page)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(file)))) for file in files]


def test_a_trained_run_has_curves_and_examples_with_pictures(awkward_run, out):
    page = page_of(awkward_run, out)
    assert "Trained on shop, pyramid features" in page and "missing" not in page
    assert [picture.shape for picture in pictures(page)] == [(280, 420, 3)] * 4
    assert all(np.ptp(picture[100:200, 100:150], axis=2).mean() > 10 for picture in pictures(page))
    assert html.unescape(page).count(f">What {MARKUP}?</q>") == 4 and "<i>" not in page
    assert page.count('class="right"') == 2
    wrong = re.findall(r"<bdi>(.*?)</bdi> <.*\s*.*<bdi>(.*?)</bdi> ✗", page)
    assert len(wrong) == 2 and all(given != expected for given, expected in wrong)
    assert not re.search(r'(src|href)="(?!data:|#)|url\((?!#)|<script', page)


def test_what_is_gone_becomes_a_note(awkward_run, tmp_path, out):
    run = shutil.copytree(awkward_run, tmp_path / "run")
    data = ["--data_dir", awkward_run.parent / "data"]
    (empty := tmp_path / "empty").mkdir()
    shutil.rmtree(run / "checkpoints")
    page = page_of(run, out, *data, "--images", empty)
    assert "Nothing is drawn" in page and "shown as boxes" in page and len(pictures(page)) == 4

    page = page_of(run, out, "--data_dir", empty)
    assert "shop is not prepared" in page and not pictures(page)
    (result,) = json.loads((run / "results.json").read_text())
    tables = {"tables.csv": (out / "tables.csv").read_text("utf-8")}
    assert cells(tables)[at("run", "shop/val")]["mean"] == f"{result['score']:.2f}"


@pytest.mark.parametrize(
    ("name", "titles", "reads_words"),
    [
        ("ban", ["Glimpse 1", "Glimpse 2"], True),
        ("mac", [f"Step {step}" for step in (1, 2, 3, 4)], True),
        ("encoder", ["Mean attention"], True),
        ("qcg", ["Learned graph"], False),
        ("ramen", ["Gradient saliency"], False),
        ("rn", ["Gradient saliency"], False),
    ],
)
def test_each_model_shows_what_it_has(untrained, name, titles, reads_words):
    model = universal_vqa.load(untrained(name, levels=(2,)))
    regions = model.stored_regions("0.png")
    regions.mask[0, 2] = False
    evidence = explain(model, regions, QUESTION)
    assert evidence.answers == model.answer(regions, QUESTION)
    np.testing.assert_array_equal(evidence.boxes, regions.boxes[0, [1, 3, 4]])
    for view, title in zip(evidence.views, titles, strict=True):
        assert view.title.startswith(title) and view.weights.shape == (3,)
        assert view.weights.sum() == pytest.approx(1, abs=1e-4)
        assert [word for word, _ in view.words] == ["what", *"**y**", "is", "it"] * reads_words
    assert [panel.title[:6] for panel in draw_views(evidence)] == [title[:6] for title in titles]


def test_saliency_equals_finite_differences(untrained):
    model = universal_vqa.load(untrained("rn", levels=(2,)))
    regions = model.stored_regions("0.png")
    weights = explain(model, regions, QUESTION).views[0].weights
    batch = model.spec.batch(model.encode([QUESTION]), regions)
    network = model.module
    size, step = batch.regions.size, 1e-3
    nudges = step * np.eye(size, dtype="f4").reshape(size, *batch.regions.shape[1:])
    many = jax.tree.map(lambda x: np.repeat(x, 2 * size, 0), batch)
    many = many._replace(regions=many.regions + np.concatenate([nudges, -nudges]))
    logits = np.asarray(jax.jit(lambda batch: network(batch).logits)(many))
    up, down = (logits.max(1) - logits.mean(1)).reshape(2, 4, -1)
    lengths = np.linalg.norm(up - down, axis=1)
    np.testing.assert_allclose(weights, lengths / lengths.sum(), rtol=0.03)


def test_the_heavier_object_is_brighter_and_words_stay_out_of_the_pixels():
    white, boxes = Image.new("RGB", (60, 40), "white"), HALVES * [[1, 1, 0.9, 1], [1] * 4]
    views = [View("Step", np.array([0.1, 0.9]), words) for words in ([], [("猫", 0.6), ("$", 0.4)])]
    plain, worded = draw_views(Evidence([], "", views, boxes), white)
    assert worded.title == "Step: “猫” 60%, “$” 40%" and worded.image == plain.image
    drawn = plain.image.convert("L")
    assert drawn.getpixel((105, 170)) < 170 and drawn.getpixel((315, 170)) == 255
    assert plain.legend.startswith("Yellow boxes")


def test_overlapping_windows_are_a_heat_map_that_does_not_favour_the_centre():
    corners = np.array([[x, y] for y in (0, 0.25, 0.5) for x in (0, 0.25, 0.5)])
    windows, grey = np.hstack([corners, corners + 0.5]), Image.new("RGB", (60, 40), "grey")
    views = [View("", np.full(9, 1 / 9)), View("", np.eye(9)[2])]
    even, peaked = draw_views(Evidence([], "", views, windows), grey)
    assert len(even.image.getcolors()) == 1 and "heat map" in even.legend
    light = peaked.image.convert("L").getpixel
    assert light((400, 20)) > light((240, 120)) > light((20, 260))


@pytest.mark.parametrize("size", [(1, 1), (2000, 3), (3, 2000)])
def test_a_graph_of_one_region_on_a_picture_of_any_shape(size):
    evidence = Evidence([], "", [View("Graph", np.ones(1), edges=np.ones((1, 1)))], HALVES[:1])
    assert min(draw_views(evidence, Image.new("RGB", size))[0].image.size) >= 140


def test_a_sketch_has_each_objects_colour_and_shape():
    things = [("red", "cube", "rubber"), ("blue", "sphere", "rubber")]
    features = np.array([[[value in thing for _, value in VALUES] for thing in things]], "f2")
    picture = sketch(Regions(features, HALVES[None], np.ones((1, 2), bool)))
    assert picture.getpixel((10, 10)) == COLOURS["red"]
    assert picture.getpixel((360, 160)) == COLOURS["blue"] != picture.getpixel((470, 10))
