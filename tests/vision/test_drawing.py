import json
import random

import numpy as np
import pytest
from PIL import Image

from data_prep.scenes.boxes import pixel_box
from data_prep.scenes.drawing import draw_scene
from data_prep.scenes.layout import sample_scene
from data_prep.scenes.world import ATTRIBUTES, PALETTES
from tests.helpers import uvqa

SCENE = sample_scene(random.Random(0), PALETTES["all"])


def thing(depth=10.0, **attributes):
    place = {"pixel_coords": (200, 150, depth), "3d_coords": (0, 0, 0.7), "rotation": 30}
    return SCENE["objects"][0] | place | attributes


def drawing(*things):
    return np.asarray(draw_scene(SCENE | {"objects": things})).astype(int)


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


def test_pictures_belong_to_their_scenes_and_change_no_question(tmp_path):
    uvqa("generate", tmp_path / "with", "--scenes=2", "--images")
    uvqa("generate", tmp_path / "without", "--scenes=2")
    name = "questions/CLEVR_train_questions.json"
    assert (tmp_path / "with" / name).read_text() == (tmp_path / "without" / name).read_text()
    scene = json.loads((tmp_path / "with/scenes/CLEVR_train_scenes.json").read_text())["scenes"][1]
    saved = Image.open(tmp_path / "with/images/train" / scene["image_filename"])
    np.testing.assert_array_equal(saved, draw_scene(scene))
