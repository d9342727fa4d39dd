import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import refusal, uvqa
from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.examples import open_store
from universal_vqa.layers import precision

TINY = Path(__file__).parent.parent / "fixtures" / "tiny_siglip"
EXPECTED = dict(np.load(TINY / "reference.npz"))


@pytest.fixture
def extract(tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "_has_bfloat16", lambda: False)
    for number, picture in enumerate(EXPECTED["pictures"]):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    (tmp_path / "q.csv").write_text("image,question,answer\n0.png,What?,a\n1.png,What?,b")
    uvqa("prepare", "custom", "--source", tmp_path / "q.csv", "--data_dir", tmp_path)
    return "extract", "custom", "--features=siglip", "--data_dir", tmp_path


def test_each_region_is_pytorchs_pooling_of_its_own_patches(extract, tmp_path):
    uvqa(*extract, "--from", TINY, "--grids=1,3")
    store = open_store(open_dataset(tmp_path, "custom"))
    features, boxes, _ = store.read([store.rows[key] for key in sorted(store.rows)])
    assert boxes[0, [0, 3]].tolist() == [[0, 0, 1, 1], [0.5, 0, 1, 0.5]]
    np.testing.assert_allclose(features[:, 0], EXPECTED["whole"], atol=2e-3)
    np.testing.assert_allclose(features[:, 3], EXPECTED["top_right"], atol=2e-3)


def test_what_a_siglip_cannot_do_is_refused(extract, tmp_path):
    assert "one size" in refusal(*extract, "--from", TINY, "--size=64")
    assert "--grids takes" in refusal(*extract, "--from", TINY, "--grids=0")
    assert "not a SigLIP" in refusal(*extract, "--from", TINY.with_name("tiny_blip"))
    config = shutil.copytree(TINY, tmp_path / "deeper") / "config.json"
    settings = json.loads(config.read_text())
    settings["vision_config"]["num_hidden_layers"] = 3
    config.write_text(json.dumps(settings))
    assert "does not hold the layers" in refusal(*extract, "--from", config.parent)
