"""Data and checkpoints written by a release must open in every later one. Never remake a fixture.

`format_1.zip` holds a data folder of twelve generated scenes and a tiny RAMEN trained on it.
"""

import shutil
from pathlib import Path

import pytest

from tests.helpers import uvqa
from universal_vqa.config import load_config
from universal_vqa.files import read_json
from universal_vqa.training.checkpoints import saved_steps
from universal_vqa.training.train import train


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "fixtures" / "format_1.zip", tmp_path)
    return tmp_path / "run", tmp_path / "data"


def test_version_1_gives_the_same_predictions(stored):
    run, data = stored
    path = run / "predictions" / "tiny-train.json"
    expected = read_json(path)
    path.unlink()
    uvqa("eval", run, "--split=train", "--data_dir", data)
    assert read_json(path) == expected
    assert len({prediction["answer"] for prediction in expected}) > 5


def test_version_1_resumes(stored):
    run, data = stored
    config = load_config("configs/ramen_clevr.py")
    config.update(read_json(run / "config.json"))
    step = int(saved_steps(run, "last")[0].name)
    config.epochs += 1
    train(config, run, data)
    assert int(saved_steps(run, "last")[0].name) == step + 1
