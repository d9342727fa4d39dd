import io
import json

import numpy as np
import pytest
from PIL import Image

from data_prep.demo import scene_questions
from data_prep.records import prepare_records
from tests.datasets.releases import save
from tests.helpers import refusal, uvqa
from universal_vqa.data.catalog import open_dataset, prepared_names
from universal_vqa.files import sole_writer


@pytest.fixture
def features(tmp_path, root, capsys):
    """The store that the datasets `one` and `other` share."""
    save(tmp_path / "a.jpg", "a picture")
    row = {"image": "a.jpg", "question": "What\x1b[2J?", "answers": ["teal", "green", "green"]}
    np.save(tmp_path / "a.npy", np.ones((100, 1000)))
    for name in ("one", "other"):
        flags = ["--name", name, "--features=clip", "--from", tmp_path / "a.npy"]
        uvqa("prepare", "custom", "--source", save(tmp_path / f"{name}.json", [row]), *flags)
    capsys.readouterr()
    return open_dataset(root, "one").feature_folder("clip")


def test_ls_says_what_from_where_and_how_large(features, root, tmp_path, capsys):
    save(root / "downloads/vqa2/a.zip", "x" * 2000)
    save(root / "generated/demo-500/a.png", "x" * 3000)
    uvqa("data", "ls")
    printed = capsys.readouterr().out
    assert f"one: custom, from {tmp_path / 'one.json'}" in printed and "train 1" in printed
    size = sum(path.stat().st_size for path in features.iterdir())
    assert f"{size / 1000:.0f}kB  clip features, shared with other" in printed
    assert "2.00kB  downloads/vqa2" in printed and "3.00kB  generated/demo-500" in printed
    uvqa("data", "rm", "downloads/vqa2", "--yes")
    assert not (root / "downloads/vqa2").exists()


def test_show_prints_rows(features, capsys):
    uvqa("data", "show", "one", "--json")
    row = {"id": "0", "split": "train", "image": "a.jpg", "question": "What\x1b[2J?"}
    assert json.loads(capsys.readouterr().out) == row | {"answers": ["green", "green", "teal"]}
    uvqa("data", "show", "one")
    assert "0  a.jpg  What [2J?  green | teal" in capsys.readouterr().out


def test_rm_asks_and_leaves_what_another_dataset_uses(features, root, tmp_path, monkeypatch):
    for reply in ("", "n\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(reply))
        assert "Nothing was deleted" in refusal("data", "rm", "one")
    assert "also serve other" in refusal("data", "rm", "one", "--features=clip", "--yes")
    assert prepared_names(root) == ["one", "other"]
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    uvqa("data", "rm", "one")
    assert prepared_names(root) == ["other"] and (features / "store.json").exists()
    with sole_writer(features, ".lock-0"):
        assert "Another process" in refusal("data", "rm", "other", "--yes")
    assert prepared_names(root) == ["other"]
    uvqa("data", "rm", "other", "--yes")
    assert not list(root.glob("*/*")) and (tmp_path / "a.jpg").exists()


def test_a_dataset_that_cannot_be_read_keeps_its_features(features, root):
    (root / "questions/other/dataset.json").write_text("{")
    uvqa("data", "rm", "one", "--yes")
    unused = f"features/{features.parent.name}"
    uvqa("data", "rm", unused, "--yes")
    uvqa("data", "rm", "other", "--yes")
    assert (features / "store.json").exists() and not prepared_names(root)
    uvqa("data", "rm", unused, "--yes")
    assert not features.exists()


@pytest.mark.parametrize("name", ["..", "features/..", "features", "nothing"])
def test_rm_takes_only_what_ls_lists(name, features, root):
    refusal("data", "rm", name, "--yes")
    assert features.exists() and len(prepared_names(root)) == 2


def test_unpacked_pictures_go_with_their_dataset(root):
    prepare_records([{"image": Image.new("RGB", (4, 4)), "question": "What?"}], "mine")
    assert len(list(root.glob("pictures/*/*.png"))) == 1
    uvqa("data", "rm", "mine", "--yes")
    assert not list(root.glob("*/*"))


def test_a_demo_makes_its_data_again_once_its_features_are_removed(root):
    scene_questions(root, "demo", 5)
    uvqa("data", "rm", "demo", "--features=scene", "--yes")
    scene_questions(root, "demo", 5)
    assert open_dataset(root, "demo").store_names() == ["scene"]
