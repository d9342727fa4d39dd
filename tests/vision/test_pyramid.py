import jax
import numpy as np
import pytest
from PIL import Image

from universal_vqa.inference.extraction import Extraction
from universal_vqa.vision.pyramid import PyramidSettings, pyramid_boxes

GRIDS, SIZE = (1, 3, 5), 32


def noise(width, height):
    return Image.fromarray(
        np.random.default_rng(0).integers(256, size=(height, width, 3), dtype="u1")
    )


def features_of(extraction, images):
    run = extraction.on(jax.local_devices()[:1])
    return np.asarray(run([extraction.fit(image) for image in images])[0], np.float32)


def crops_of(image):
    corners = np.floor(pyramid_boxes(GRIDS) * (2 * image.size) + 0.5001).tolist()
    return [image.crop(box).resize((SIZE, SIZE), Image.Resampling.BILINEAR) for box in corners]


@pytest.fixture(scope="module")
def pyramid(backbone):
    return Extraction.of_pyramid("pyramid", str(backbone), PyramidSettings(GRIDS, SIZE))


def test_windows_overlap_by_half_in_the_order_of_grid_row_and_column():
    boxes = pyramid_boxes((1, 3, 5, 7))
    assert len(boxes) == 84
    expected = [[0, 0, 1, 1], [0, 0, 0.5, 0.5], [0.25, 0, 0.75, 0.5], [0, 0.25, 0.5, 0.75]]
    assert boxes[[0, 1, 2, 4]].tolist() == expected
    assert boxes[-1].tolist() == [0.75, 0.75, 1, 1]


def test_patches_are_those_that_pillow_crops_and_resizes(pyramid):
    patches = jax.jit(pyramid.network.patches)
    for image in (noise(640, 427), noise(50, 333), noise(21, 14)):
        # Pillow rounds to a byte after each axis.
        np.testing.assert_allclose(patches(pyramid.fit(image)), crops_of(image), atol=1.01)
    np.testing.assert_allclose(patches(pyramid.fit(Image.new("L", (1, 2), 7))), 7, rtol=1e-6)
    wide = np.asarray(patches(pyramid.fit(Image.linear_gradient("L").resize((90, 3000)))))
    np.testing.assert_allclose(wide[[0, 1, 9]].mean((1, 2, 3)), [127.5, 63.5, 191.5], atol=1)


def test_each_patch_goes_through_the_network_alone(pyramid, backbone):
    images = [noise(90, 70), noise(33, 80)]
    whole = Extraction.of_pyramid("pooled_pyramid", str(backbone), PyramidSettings((1,), SIZE))
    expected = features_of(whole, [crop for image in images for crop in crops_of(image)])
    np.testing.assert_allclose(features_of(pyramid, images), expected.reshape(2, 35, -1), atol=0.01)


def test_a_pooled_region_is_the_mean_of_the_maps_under_its_box(backbone):
    pooled = Extraction.of_pyramid("pooled_pyramid", str(backbone), PyramidSettings(GRIDS, 56))
    image = noise(56, 56)
    resnet = pooled.model_def.build(pooled.arrays, {}).resnet
    maps = np.asarray(jax.jit(lambda x: resnet(x, np.float32))(np.asarray(image)[None]))[0]
    fine = maps.repeat(12, 0).repeat(12, 1)  # on which every edge is a whole number
    corners = np.rint(pyramid_boxes(GRIDS) * len(fine)).astype(int)
    expected = [fine[y1:y2, x1:x2].mean((0, 1)) for x1, y1, x2, y2 in corners]
    np.testing.assert_allclose(features_of(pooled, [image])[0], expected, atol=1e-4, rtol=1e-3)
