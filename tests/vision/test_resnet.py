import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.random_pictures import save_backbone
from universal_vqa.errors import UserError
from universal_vqa.layers.state import ModelDef
from universal_vqa.vision.backbone import RESNET_50, read_backbone
from universal_vqa.vision.resnet import ResNet, ResNetSettings, convolve


def test_resnet_50_matches_its_golden(reference):
    golden, backbone = np.load(reference / "goldens/resnet50.npz"), read_backbone(RESNET_50)
    model_def = ModelDef(lambda _: ResNet(backbone.settings))

    @jax.jit
    def stages(arrays, images):
        resnet = model_def.build(arrays)
        maps = [resnet(images, jnp.float32, stages=0)]
        for stage in range(4):
            maps.append(resnet.through(maps[-1], slice(stage, stage + 1)))
        return maps

    with jax.default_matmul_precision("highest"):
        maps = jax.device_get(stages(backbone.arrays, golden["images"]))
    for name, found in zip(["stem", *(f"stage{i}" for i in range(1, 5))], maps, strict=True):
        np.testing.assert_allclose(found.mean((1, 2), "f8"), golden[f"mid/{name}_mean"], atol=1e-4)
        np.testing.assert_allclose(found[:, :3, :3, :16], golden[f"mid/{name}_corner"], atol=1e-4)
    np.testing.assert_allclose(maps[-1].mean((1, 2)), golden["pooled"], atol=1e-4)


@pytest.mark.parametrize(("depth", "published"), [(6, 25_557_032), (23, 44_549_160)])
def test_resnet_50_and_101_have_the_published_sizes(depth, published):
    arrays = ModelDef(lambda _: ResNet(ResNetSettings(depths=(3, 4, depth, 3)))).stats
    assert sum(array.size for array in arrays.values()) + 2049 * 1000 == published


@pytest.mark.parametrize(("side", "stride", "cells"), [(3, 1, 4), (3, 2, 4), (3, 2, 3), (1, 2, 7)])
def test_convolving_by_a_matrix_product_changes_nothing(side, stride, cells):
    rng = np.random.default_rng(0)
    x, kernel = rng.random((2, cells, cells - 1, 5), "f4"), rng.random((side, side, 5, 3), "f4")
    expected = jax.lax.conv_general_dilated(
        x, kernel, (stride,) * 2, [(side // 2,) * 2] * 2, None, None, ("NHWC", "HWIO", "NHWC")
    )
    found = jax.jit(convolve, static_argnums=2)(x, kernel, stride)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_folder_gives_its_own_architecture(tmp_path):
    backbone = read_backbone(str(save_backbone(tmp_path, (2, 1), (16, 32), bottleneck=True)))
    assert backbone.settings == ResNetSettings((2, 1), (16, 32), 12, bottleneck=True)
    assert backbone.arrays["stages.1.0.layers.1.kernel"].shape == (3, 3, 8, 8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "vit"}, "does not describe a plain ResNet"),
        ({"downsample_in_bottleneck": True}, "does not describe a plain ResNet"),
        ({"depths": [2, 1]}, "does not hold the layers"),
    ],
)
def test_another_architecture_is_refused(tmp_path, change, message):
    config = save_backbone(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(UserError, match=message):
        read_backbone(str(tmp_path))


def test_damaged_or_missing_weights_are_named(tmp_path):
    file = save_backbone(tmp_path) / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"model\.safetensors is damaged"):
        read_backbone(str(tmp_path))
    with pytest.raises(UserError, match=r"config\.json does not exist"):
        read_backbone(str(tmp_path / "absent"))
