import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.datasets.releases import save, write_vqa
from tests.helpers import refusal, train_command, uvqa
from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.examples import open_store
from universal_vqa.files import read_json

NAMES = ["train/cat", "val/cat", "dog"]
ARRAYS = np.arange(3 * 2 * 8, dtype=np.float32).reshape(3, 2, 8)


def prepare(folder, *flags, names=NAMES):
    rows = [{"image": f"{name}.jpg", "question": "What?", "answer": "it"} for name in names]
    uvqa("prepare", "custom", "--source", save(folder / "q.json", rows), *flags)


def each_file(folder):
    for name, array in zip(NAMES, ARRAYS, strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        np.savez(folder / f"{name}.jpg.npz", array)


def each_file_a_batch_of_one(folder):
    for name, array in zip(NAMES, ARRAYS, strict=True):
        (folder / "layer4" / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / "layer4" / name, array[None])


def keyed_npz(folder):
    np.savez(folder / "all.npz", unasked=ARRAYS[0], **dict(zip(NAMES, ARRAYS, strict=True)))


def keyed_bfloat16(folder):
    arrays = ARRAYS.astype(ml_dtypes.bfloat16)
    save_file(dict(zip(NAMES, arrays, strict=True)), folder / "all.safetensors")


def stacked_npz(folder):
    np.savez(folder / "all.npz", clip=ARRAYS[::-1], names=NAMES[::-1])


def stacked_npy(folder):
    np.save(folder / "all.npy", ARRAYS)
    (folder / "all_names.txt").write_text("\r\n".join(NAMES))


FORMS = [each_file, each_file_a_batch_of_one, keyed_npz, keyed_bfloat16, stacked_npz, stacked_npy]


@pytest.mark.parametrize(
    ("write", "has_pictures"), [*((f, False) for f in FORMS), (each_file, True)]
)
def test_every_form_gives_each_image_its_own(write, has_pictures, tmp_path, root):
    (folder := tmp_path / "arrays").mkdir()
    write(folder)
    for name in NAMES if has_pictures else []:
        save(tmp_path / f"{name}.jpg", name)
    prepare(
        tmp_path, "--features=clip", "--from", folder, *([] if has_pictures else ["--no_pictures"])
    )
    store = open_store(open_dataset(root, "custom"), "clip")
    rows = {key.partition(".")[0]: row for key, row in store.rows.items()}
    assert rows.keys() == set(NAMES)
    np.testing.assert_array_equal(store.read([rows[name] for name in NAMES]).features, ARRAYS)


def test_a_published_dataset_takes_them_by_its_own_ids(tmp_path, root):
    np.savez(tmp_path / "a.npz", features=ARRAYS[:, 0], ids=[9, 7, 42])
    source = write_vqa(tmp_path / "vqa", {"val2014": [7, 9]})
    uvqa("prepare", "vqa1", "--source", source, "--features=clip", "--from", tmp_path / "a.npz")
    store = open_store(open_dataset(root, "vqa1"))
    np.testing.assert_array_equal(store.read([store.rows["7"]]).features, ARRAYS[1:2, :1])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"features": ARRAYS}, "list their names in FILE_names.txt"),
        ({"features": ARRAYS, "names": NAMES[:2]}, "3 rows, for 2 names"),
        ({"dog": ARRAYS}, "must be (width) or (regions, width)"),
        ({"cat": ARRAYS[0]}, "could be train/cat or val/cat"),
        ({"a/dog": ARRAYS[0], "b/dog": ARRAYS[1]}, "could both be dog"),
        ({"dog": ARRAYS[0] * np.nan}, "not finite"),
        ({"dog": np.array([{}])}, "allow_pickle"),
    ],
)
def test_arrays_that_cannot_be_imported(arrays, cause, tmp_path, root):
    prepare(tmp_path, "--no_pictures")
    np.savez(tmp_path / "a.npz", **arrays)
    assert cause in refusal("extract", "custom", "--features=clip", "--from", tmp_path / "a.npz")


def test_without_pictures_the_refusal_names_the_flag(tmp_path, root):
    table = save(tmp_path / "q.json", [{"image": "a", "question": "What?", "answer": "it"}])
    assert "add --no_pictures" in refusal("prepare", "custom", "--source", table)


def test_a_model_learns_from_one_vector_for_each_image(tmp_path, root):
    names = [f"item{i}" for i in range(100)]
    rows = [{"image": n, "question": "Which?", "answer": "ab"[i % 2]} for i, n in enumerate(names)]
    np.savez(tmp_path / "a.npz", names=names, features=np.eye(8)[np.arange(100) % 2])
    flags = ["--no_pictures", "--features=clip", "--from", tmp_path / "a.npz"]
    uvqa("prepare", "custom", "--source", save(tmp_path / "q.json", rows), *flags)
    uvqa(*train_command(root, tmp_path / "run", "updn", "custom", epochs=10, holdout=0))
    (result,) = read_json(tmp_path / "run/results.json")
    assert (result["features"], result["score"]) == ("clip", 100)
    uvqa("report", tmp_path / "run", "--out", tmp_path / "report")
    assert "clip" in (tmp_path / "report/tables.md").read_text()
