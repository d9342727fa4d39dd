import os
import pickle
import re
import signal
import subprocess
import sys

import h5py
import numpy as np
import pytest

from tests.datasets import releases
from tests.datasets.releases import BOXES, features_of, save, tsv_line, write_tsv, zipped
from tests.helpers import refusal, uvqa
from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.feature_store import FeatureStore, Regions

IMAGES = [42, 7, 9]
FRACTIONS = np.array([[0, 0, 0.5, 0.5], [0.25, 0.25, 1, 1]], np.float32)
COUNTS = {42: 2, 7: 1, 9: 2}  # in the forms where they vary


@pytest.fixture
def folder(tmp_path, root):
    uvqa("prepare", "vqa1", "--source", releases.write_vqa(tmp_path / "vqa", {"val2014": [7, 9]}))
    (tmp_path / "features").mkdir()
    return tmp_path / "features"


def command(origin, name="vqa1"):
    return ["extract", name, "--features=bottom_up", "--from", origin]


def imported(root, name="vqa1"):
    store = FeatureStore(open_dataset(root, name).feature_folder("bottom_up"))
    regions = Regions.blank(len(store.rows), 2, 8)
    store.read_into(regions, range(len(store.rows)), np.arange(len(store.rows)))
    return {
        image: (regions.features[row, regions.mask[row]], regions.boxes[row, regions.mask[row]])
        for image, row in store.rows.items()
    }


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def fixed_hdf5(path):
    spatial = np.hstack([FRACTIONS, FRACTIONS[:, 2:] - FRACTIONS[:, :2]])
    features = np.stack([features_of(image) for image in IMAGES])
    write_hdf5(path, image_features=features, spatial_features=[spatial] * 3, image_bb=[BOXES] * 3)
    return {image: row for row, image in enumerate(IMAGES)}


def published(folder):
    write_tsv(folder / "trainval_36.tsv", IMAGES)


def published_zip(folder):
    zipped(write_tsv(folder.with_name("in") / "trainval.tsv", IMAGES).parent, folder / "a.zip")


def written_by_python_3(folder):
    text = "".join(tsv_line(image, features_of(image)) for image in IMAGES)
    text = re.sub(r"\t(\S+)\t(\S+)\n", r"\tb'\1'\tb'\2'\r\n\r\n", text)
    (folder / "a.tsv").write_text(text)


def adaptive_tsv(folder):
    for part, (image, n) in enumerate(COUNTS.items()):
        (folder / f"a.tsv.{part}").write_text(tsv_line(image, features_of(image)[:n], BOXES[:n]))


def hdf5_with_pickle(folder):
    rows = fixed_hdf5(folder / "val36.hdf5")
    (folder / "val36_imgid2idx.pkl").write_bytes(pickle.dumps(rows, protocol=0))


def hdf5_with_json(folder):
    save(folder / "val_ids_map.json", {"image_id_to_ix": fixed_hdf5(folder / "val.hdf5")})


def adaptive_hdf5(folder):
    write_hdf5(
        folder / "val.hdf5",
        image_features=np.vstack([features_of(image)[:n] for image, n in COUNTS.items()]),
        spatial_features=np.vstack([FRACTIONS[:n] for n in COUNTS.values()]),
        pos_boxes=[[0, 2], [2, 3], [3, 5]],
    )
    (folder / "val_imgid2idx.pkl").write_bytes(pickle.dumps({9: 2, 42: 0, 7: 1}, protocol=2))


def adaptive_gqa_objects(folder):
    index = {}
    for part, (image, n) in enumerate(COUNTS.items()):
        write_hdf5(folder / f"gqa_objects_{part}.h5", features=[features_of(image)], bboxes=[BOXES])
        index[image] = {"file": part, "idx": 0, "objectsNum": n, "width": 640, "height": 480}
    save(folder / "gqa_objects_info.json", index)


def npz(folder):
    shared = {"bbox": BOXES, "image_w": 640, "image_h": 480, "info": {"never": "unpickled"}}
    np.savez(folder / "42.npz", x=features_of(42), **shared)
    np.savez(folder / "000000000007.npz", features=features_of(7), **shared)
    np.savez_compressed(folder / "COCO_val2014_000000000009.jpg.npz", x=features_of(9).T, **shared)


def lxmert(folder):
    with (folder / "val2014_obj36.tsv").open("w") as file:
        for image in IMAGES:
            name, width, height, *rest = tsv_line(image, features_of(image)).split("\t")
            file.write("\t".join([f"COCO_val2014_{name:0>12}", height, width, *"abcd", *rest]))


def openvqa_gqa(folder):
    for image in IMAGES:
        np.savez(folder / f"{image}.npz", x=features_of(image), bbox=BOXES, width=640, height=480)


def ramens_clevr(folder):
    hdf5_with_json(folder)
    with h5py.File(folder / "val.hdf5", "r+") as file:
        file.move("spatial_features", "box_features")


def published_with_damage(folder):
    path = write_tsv(folder / "test2014_resnet101_faster_rcnn_genome.tsv.1", IMAGES)
    path.write_text(tsv_line(300104, features_of(0))[:-9] + "\n" + path.read_text())


FORMS = [published, published_zip, written_by_python_3, hdf5_with_pickle, hdf5_with_json, npz]
FORMS += [lxmert, openvqa_gqa, ramens_clevr, published_with_damage]


@pytest.mark.parametrize("write", [*FORMS, adaptive_tsv, adaptive_hdf5, adaptive_gqa_objects])
def test_every_form_gives_the_same_regions(write, folder, root):
    write(folder)
    uvqa(*command(folder))
    regions = imported(root)
    assert set(regions) == set(map(str, IMAGES))
    for image in IMAGES:
        count = 2 if write in FORMS else COUNTS[image]
        np.testing.assert_array_equal(regions[str(image)][0], features_of(image)[:count])
        np.testing.assert_array_equal(regions[str(image)][1], FRACTIONS[:count])


def test_one_import_serves_every_coco_dataset(folder, root):
    uvqa(*command(write_tsv(folder / "a.tsv", IMAGES)))
    uvqa("prepare", "cvqa", "--source", releases.write_redivided(folder, {"test": [42]}, "cvqa"))
    assert "42" in imported(root, "cvqa")


def test_a_cut_file_is_located_and_the_import_continues(folder, root, capsys):
    path = write_tsv(folder / "a.tsv", range(20))
    path.write_bytes(path.read_bytes()[:-20])
    assert f"{path}, line 20 is cut short" in refusal(*command(path))
    uvqa(*command(write_tsv(path, range(20))))
    assert "Imported 1 images; 19 were there already." in capsys.readouterr().out
    assert len(imported(root)) == 20


KILLED_AT_IMAGE_25 = """
import os
from universal_vqa.cli import main
from universal_vqa.data import feature_store
feature_store.SHARD_BYTES = 640  # ten images
feature_store.StoreWriter.__contains__ = lambda _, image: image == "25" and os.kill(os.getpid(), 9)
main()
"""


def test_a_killed_import_continues(folder, root, capsys):
    path = write_tsv(folder / "a.tsv", range(30))
    job = subprocess.run([sys.executable, "-c", KILLED_AT_IMAGE_25, *command(path)])
    assert job.returncode == -signal.SIGKILL
    uvqa(*command(path))
    assert "Imported 10 images; 20 were there already." in capsys.readouterr().out
    regions = imported(root)
    for image in range(30):
        np.testing.assert_array_equal(regions[str(image)][0], features_of(image))


def test_features_of_another_detector_or_box_count_are_not_mixed_in(folder, root):
    uvqa(*command(write_tsv(folder.with_name("a.tsv"), [7, 9])))
    (other := folder.with_name("b.tsv")).write_text(tsv_line(7, 2 * features_of(7)))
    assert "has other features for image 7" in refusal(*command(other))
    adaptive_tsv(folder)
    uvqa(*command(folder))
    assert len(list(root.glob("features/*/bottom_up*"))) == 2
    assert set(imported(root)) == {"7", "9"}


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_objects_are_never_unpickled(folder, tmp_path):
    thing = MakesAFolder(tmp_path / "made")
    fixed_hdf5(folder / "val.hdf5")
    assert "has no image ids" in refusal(*command(folder))
    (folder / "val_imgid2idx.pkl").write_bytes(pickle.dumps({7: thing}))
    assert "not a plain dictionary" in refusal(*command(folder))
    np.savez(tmp_path / "7.npz", x=np.array([thing]), bbox=BOXES, image_w=1, image_h=1)
    assert "unknown layout" in refusal(*command(tmp_path / "7.npz"))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.tsv", "7,640,480\n", "expected the columns"),
        ("a.tsv", "", "has no images"),
        ("a.tsv", tsv_line(7, features_of(7)).replace("640", "0"), "0 by 480"),
        ("a.tsv", tsv_line(7, features_of(7) + 1e6), "line 1: Image 7 has values that are not"),
        ("a.hdf5", "text", "unknown layout"),
        ("a.npz", "text", "unknown layout"),
        ("a.npy", "text", "no TSV, HDF5 or NPZ"),
    ],
)
def test_unusable_files(name, text, cause, folder):
    (folder / name).write_text(text)
    assert cause in refusal(*command(folder))


def test_clevrs_images_are_numbered_within_the_split_that_names_the_file(folder, root, tmp_path):
    uvqa("prepare", "clevr", "--source", releases.write_clevr(tmp_path / "clevr", {"val": [7]}))
    hdf5_with_json(folder)
    uvqa(*command(folder, "clevr"))
    assert set(imported(root, "clevr")) == {f"CLEVR_val_{image:06}" for image in IMAGES}


def test_a_users_pictures_are_matched_by_name(folder, root, tmp_path):
    save(tmp_path / "own/42.jpg", "a picture")
    table = save(tmp_path / "own/q.json", [{"image": "42.jpg", "question": "Why?"}])
    npz(folder)
    uvqa("prepare", "custom", "--source", table, "--features=bottom_up", "--from", folder)
    assert list(imported(root, "custom")) == [releases.stored(root, "custom", "test")[0].image]
