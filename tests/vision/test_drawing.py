import json
import random

import numpy as np
import pytest
from PIL import Image

from data_prep.scenes.boxes import pixel_box
from data_prep.scenes.drawing import draw_scene
from data_prep.scenes.generate import MIN_VISIBLE_PIXELS
from data_prep.scenes.layout import sample_scene
from data_prep.scenes.world import ATTRIBUTES, PALETTES
from tests.helpers import uvqa

SCENE = sample_scene(random.Random(0), PALETTES["all"])


def thing(depth=10.0, **attributes):
    place = {"pixel_coords": (200, 150, depth), "3d_coords": (0, 0, 0.7), "rotation": 30}
    return SCENE["objects"][0] | place | attributes


def drawing(*things):
    return np.asarray(draw_scene(SCENE | {"objects": things}).picture).astype(int)


@pytest.mark.parametrize("material", ATTRIBUTES["material"])
@pytest.mark.parametrize("shape", ATTRIBUTES["shape"])
def test_an_object_is_shaded_and_fills_its_box(shape, material):
    red = thing(shape=shape, material=material, color="red")
    pixels = drawing(red)
    rows, columns = np.nonzero(pixels[..., 0] > pixels[..., 2] + 10)
    x1, y1, x2, y2 = pixel_box(red, SCENE["directions"]["right"])
    np.testing.assert_allclose([rows.min(), rows.max() + 1], [y1, y2], atol=2)
    np.testing.assert_allclose([columns.min(), columns.max() + 1], [x1, x2], atol=0.06 * (x2 - x1))
    assert pixels[rows, columns, 0].std() > 8


def test_the_nearer_object_hides_the_farther():
    near, far = thing(9.0, color="red", material="rubber"), thing(12.0, color="blue")
    assert drawing(near, far)[150, 200].argmax() == drawing(far, near)[150, 200].argmax() == 0


def test_only_the_pixels_that_show_are_counted():
    far = thing(12.0, color="red", material="rubber", shape="sphere")
    for column in (200, 225, 400):  # in front of it, partly so, and apart
        near = thing(9.0, color="blue", shape="cylinder", pixel_coords=(column, 150, 9.0))
        picture, fewest = draw_scene(SCENE | {"objects": [near, far]})
        pixels = np.asarray(picture).astype(int)
        red = (pixels[..., 0] > pixels[..., 2] + 10).sum()
        assert fewest == pytest.approx(red, rel=0.15) and (fewest == 0) == (column == 200)


def test_pictures_change_no_question_while_no_object_is_hidden(tmp_path):
    uvqa("generate", tmp_path / "with", "--scenes=2", "--images")
    uvqa("generate", tmp_path / "without", "--scenes=2")
    name = "questions/CLEVR_train_questions.json"
    assert (tmp_path / "with" / name).read_text() == (tmp_path / "without" / name).read_text()


def test_pictures_belong_to_their_scenes_and_hide_no_object(tmp_path):
    def scenes(name, *flags):
        uvqa("generate", tmp_path / name, "--scenes=50", "--val_scenes=1", *flags)
        path = tmp_path / name / "scenes/CLEVR_train_scenes.json"
        return json.loads(path.read_text())["scenes"]

    assert any(draw_scene(scene).fewest_pixels < MIN_VISIBLE_PIXELS for scene in scenes("plain"))
    for scene in scenes("drawn", "--images"):
        picture, fewest = draw_scene(scene)
        saved = Image.open(tmp_path / "drawn/images/train" / scene["image_filename"])
        np.testing.assert_array_equal(saved, picture)
        assert fewest >= MIN_VISIBLE_PIXELS
