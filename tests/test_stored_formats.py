"""Data and checkpoints written by a release must open in every later one. Never remake a fixture.

`format_1.zip` holds a data folder of twelve generated scenes and a tiny RAMEN trained on it.
"""

import pytest

from tests.helpers import refusal, uvqa
from universal_vqa.config import load_config
from universal_vqa.files import read_json, write_json
from universal_vqa.training.checkpoints import saved_steps
from universal_vqa.training.train import train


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


@pytest.mark.parametrize(
    "card",
    ["data/questions/*/dataset.json", "data/features/*/*/store.json", "run/*/best/*/card/metadata"],
)
def test_a_newer_version_is_refused_by_name(card, stored, tmp_path):
    for path in tmp_path.glob(card):
        write_json(path, read_json(path) | {"format": 2})
    message = refusal("eval", stored[0], "--split=train", "--data_dir", stored[1])
    assert "format version 2" in message and "Upgrade universal_vqa" in message
