import shutil
import socket

import numpy as np
import pytest
from PIL import Image

from benchmarks.random_pictures import save_backbone
from data_prep.features import pixels
from tests.helpers import finish, refusal, start, uvqa
from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.feature_store import FeatureStore, Regions, StoreWriter
from universal_vqa.inference.extraction import Extraction

PICTURES = 34


class Job:
    """A prepared copy of the drawn scenes, and the command that extracts their features."""

    def __init__(self, drawn, backbone, folder):
        self.source, root = shutil.copytree(drawn, folder / "source"), folder / "data"
        uvqa("prepare", "clevr", "--source", self.source, "--name=drawn", "--data_dir", root)
        self.folder = open_dataset(root, "drawn").feature_folder("pooled_pyramid")
        self.plain = ["extract", "drawn", "--features=pooled_pyramid", "--data_dir", root]
        self.command = [*self.plain, "--from", backbone, "--grids=1,3", "--size=128"]

    def stored(self):
        store = FeatureStore(self.folder)
        assert len(store.counts) == len(store.rows)  # none twice
        rows = np.array([store.rows[image] for image in sorted(store.rows)])
        regions = Regions.blank(len(rows), 10, store.extractor.width)
        store.read_into(regions, range(len(rows)), rows)
        return regions.features


@pytest.fixture
def job(drawn, backbone, tmp_path):
    return Job(drawn, backbone, tmp_path)


@pytest.fixture(scope="module")
def unbroken(drawn, backbone, tmp_path_factory):
    job = Job(drawn, backbone, tmp_path_factory.mktemp("unbroken"))
    uvqa(*job.command)
    assert len(np.unique(job.stored(), axis=0)) == PICTURES
    return job


def test_an_interrupted_job_goes_on_with_the_same_settings(job, unbroken, monkeypatch, capsys):
    add, fit, seen = StoreWriter.add, Extraction.fit, []

    def add_until_interrupted(writer, *arguments):
        if len(writer.present) == 20:
            assert len(FeatureStore(job.folder).rows) == 16  # what a kill would have left
            raise KeyboardInterrupt
        add(writer, *arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(StoreWriter, "add", add_until_interrupted)
        patch.setattr(pixels, "COMMIT_SECONDS", 0)
        uvqa(*job.command)
    assert "34 pictures to do, 10 regions of 24 values each, need 21.8kB" in capsys.readouterr().out

    monkeypatch.setattr(Extraction, "fit", lambda *given: seen.append(given) or fit(*given))
    uvqa(*job.plain)
    assert len(seen) == PICTURES - 20
    np.testing.assert_allclose(job.stored(), unbroken.stored(), rtol=1e-3)


def test_bad_pictures_are_named_and_the_others_are_kept(job, drawn, unbroken):
    cut, text, huge = sorted(job.source.glob("images/train/*"))[3:6]
    cut.write_bytes(cut.read_bytes()[:2000])
    text.write_text("<html>Not found</html>")
    Image.new("1", (9000, 9000)).save(huge, compress_level=1)
    message = refusal(*job.command)
    for problem in (f"{cut} cannot be read", f"{text} is not a picture", f"{huge} has more than"):
        assert problem in message
    assert len(job.stored()) == PICTURES - 3
    uvqa(*job.plain, "--images", drawn)
    np.testing.assert_allclose(job.stored(), unbroken.stored(), rtol=1e-3)


def test_two_processes_with_two_devices_each_divide_the_work(job, unbroken):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = [{"UVQA_DISTRIBUTED": f"{address},2,{i}", "JAX_NUM_CPU_DEVICES": 2} for i in (0, 1)]
    first, _ = map(finish, [start(job.command, **setting) for setting in settings])
    assert "features for 28 of 28 images" in first
    assert {path.name[:7] for path in job.folder.glob("shard*")} == {"shard-0", "shard-1"}
    np.testing.assert_allclose(job.stored(), unbroken.stored(), rtol=1e-3)


def test_features_are_known_by_weights_and_geometry_not_by_place(unbroken, backbone, tmp_path):
    uvqa(*unbroken.plain, "--from", shutil.copytree(backbone, tmp_path / "moved"))
    for change in (["--from", save_backbone(tmp_path, seed=1)], ["--size=64"], ["--grids=3,1"]):
        request = [*unbroken.command, "--features=pooled_pyramid@mine"]
        uvqa(*request)
        assert "cannot be mixed" in refusal(*request, *change)
    stores = sorted(path.name for path in unbroken.folder.parent.iterdir())
    assert stores == ["pooled_pyramid", "pooled_pyramid@mine"]


def test_small_pictures_are_not_enlarged_much(job, backbone, capsys):
    for path in job.source.glob("images/*/*"):
        Image.new("RGB", (64, 64)).save(path)
    uvqa(*job.plain, "--from", backbone, "--grids=1,3")
    assert "at 128 pixels" in capsys.readouterr().out


def test_vqa2_finds_its_photographs_among_cocos(reference, backbone, tmp_path, capsys):
    data = reference / "data"
    uvqa("prepare", "vqa2", "--source", data / "vqa_v2", "--data_dir", tmp_path)
    flags = ["--images", data / "coco", "--from", backbone, "--size=32", "--data_dir", tmp_path]
    uvqa("extract", "vqa2", "--features=pooled_pyramid", *flags)
    assert "vqa2/train: pooled_pyramid features for 923 of 923 images" in capsys.readouterr().out


def test_mistakes_are_refused_before_any_work(job, tmp_path, monkeypatch):
    assert "is not a folder" in refusal(*job.command, "--images", tmp_path / "absent")
    assert "None of the 34 pictures" in refusal(*job.command, "--images", tmp_path / "data")
    assert "--grids takes" in refusal(*job.command, "--grids=0")
    assert "--size must" in refusal(*job.command, "--size=5000")
    assert "is for pyramids" in refusal(*job.command, "--features=scene")
    assert "configs/detector_clevr.py" in refusal(*job.plain, "--features=detector")
    full = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    assert "Make room" in refusal(*job.command)
    assert not list(job.folder.glob("shard*"))
