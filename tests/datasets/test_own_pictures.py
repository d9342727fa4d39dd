import pytest

from data_prep.captions.synthesis import Options, write_pairs
from data_prep.datasets import picture_folder
from data_prep.datasets.captions import Captions
from data_prep.datasets.picture_folder import PictureFolder
from data_prep.datasets.table import Table
from tests.datasets.releases import save

NAME = "000000000001.jpg"


def images_of(release, root):
    keys = {question.image for split in release.splits() for question in release.questions(split)}
    return release.collection(root), keys


@pytest.mark.parametrize("name", [NAME, f"COCO_train2014_{NAME}"])
def test_own_pictures_with_cocos_names_are_known_by_content(name, tmp_path):
    found = []
    for shop in ("one", "other"):
        save(tmp_path / shop / name, shop)
        pair = {"image": name, "question": "What is it?", "answer": "dog"}
        found.append(images_of(Captions(save(tmp_path / shop / "pairs.jsonl", pair)), tmp_path))
    (collection, keys), (_, others) = found
    assert collection != "coco" and keys.isdisjoint(others)


@pytest.mark.parametrize("address", ["", f"http://images.cocodataset.org/val2017/{NAME}"])
def test_only_cocos_own_files_and_their_pairs_share_its_collection(address, tmp_path, pipeline):
    save(tmp_path / NAME, "a picture")
    content = {
        "images": [{"id": 1, "file_name": NAME, "coco_url": address}],
        "annotations": [{"image_id": 1, "caption": "A brown dog sleeps on a sofa."}],
    }
    source = save(tmp_path / "captions_train2017.json", content)
    write_pairs(Table(source), tmp_path / "pairs.jsonl", Options(pipeline=pipeline))
    found = images_of(Captions(source, synthesis=Options(pipeline=pipeline)), tmp_path)
    assert (found == ("coco", {"1"})) == bool(address)
    assert images_of(Captions(tmp_path / "pairs.jsonl"), tmp_path) == found


def test_the_work_of_finding_pictures_grows_with_their_number(tmp_path, monkeypatch):
    count, calls = 100, []
    for number in range(count):
        save(tmp_path / f"before/scan{number}/Source.JPG", number)
    for name in ("_folded", "_digest"):
        real = getattr(picture_folder, name)
        monkeypatch.setattr(picture_folder, name, lambda x, real=real: calls.append(x) or real(x))
    folder = PictureFolder(tmp_path)
    keys = {folder.key(f"scan{number}/source.jpg") for number in range(count)}
    (tmp_path / "before").rename(tmp_path / "after")
    assert len(PictureFolder(tmp_path).locate(keys)) == count
    assert len(calls) < 20 * count
