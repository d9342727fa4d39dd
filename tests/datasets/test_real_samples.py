"""Every real sample in an official layout prepares, and its records are the source's."""

import json
import zipfile

import pytest

from data_prep.datasets import release_class
from tests.datasets.releases import stored
from tests.helpers import uvqa
from universal_vqa.data.catalog import open_dataset


def load(path):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read(archive.namelist()[0]))
    return json.loads(path.read_bytes())


@pytest.mark.parametrize(
    ("kind", "folder", "split"),
    [("vqa2", "vqa_v2", "train"), ("vqa2", "vqa_v2_text", "train"), ("vqa1", "vqa_v1", "val")],
)
def test_vqa(reference, root, kind, folder, split):
    source = reference / "data" / folder
    uvqa("prepare", kind, "--source", source)
    (asked,) = (load(path)["questions"] for path in source.glob("*[Qq]uestions*"))
    annotations = {
        annotation["question_id"]: annotation
        for path in source.glob("*[Aa]nnotations*")
        for annotation in load(path)["annotations"]
    }
    for ours, theirs in zip(stored(root, kind, split), asked, strict=True):
        assert ours[:3] == (str(theirs["question_id"]), str(theirs["image_id"]), theirs["question"])
        annotation = annotations.get(theirs["question_id"], {"answers": []})
        assert ours.answers == [given["answer"] for given in annotation["answers"]]
        assert ours.types == {name: annotation[name] for name in annotation if "_type" in name}
    assert open_dataset(root, kind).labelled == ([split] if annotations else [])


def test_vqa_main_answers_are_spelled_as_in_the_usual_vocabulary(reference, root):
    uvqa("prepare", "vqa2", "--source", reference / "data/vqa_v2")
    usual = set(load(reference / "data/answer_vocab/vqa_trainval_label2ans.json"))
    questions = [q for q in stored(root, "vqa2", "train") if q.details["commonest"] in usual]
    assert len(questions) > 1500
    assert all(next(iter(q.targets)) == q.details["commonest"] for q in questions)


def test_coco_pictures_cover_the_questions(reference, root):
    uvqa("prepare", "vqa2", "--source", reference / "data/vqa_v2")
    found = release_class("vqa2").pictures(open_dataset(root, "vqa2"), reference / "data/coco")
    for question in stored(root, "vqa2", "train"):
        assert found[question.image].name == f"COCO_train2014_{question.image:0>12}.jpg"


@pytest.mark.parametrize(
    ("kind", "folder"),
    [("clevr", "CLEVR_v1.0"), ("clevr", "clevr_val_sample"), ("clevr_humans", "CLEVR-Humans")],
)
def test_clevr(reference, root, kind, folder):
    source = reference / "data" / folder
    uvqa("prepare", kind, "--source", source)
    files = [path for path in source.rglob("*.json") if "scenes" not in path.name]
    assert len(files) == len(open_dataset(root, kind).splits)
    for records in (load(path)["questions"] for path in files):
        questions = stored(root, kind, records[0]["split"])
        for place, (ours, theirs) in enumerate(zip(questions, records, strict=True)):
            assert ours.id == str(theirs.get("question_index", place))
            assert (f"{ours.image}.png", ours.text) == (
                theirs["image_filename"],
                theirs["question"],
            )
            assert ours.answers == ([theirs["answer"]] if "answer" in theirs else [])
            assert ours.types.get("function") == theirs.get("program", [{}])[-1].get("function")


def test_humans_uses_the_scenes_of_clevr(reference, root, capsys):
    uvqa("prepare", "clevr", "--source", reference / "data/CLEVR_v1.0")
    uvqa("prepare", "clevr_humans", "--source", reference / "data/CLEVR-Humans", "--features=scene")
    assert "clevr_humans/val: scene features for 328 of 634 images" in capsys.readouterr().out


def test_gqa(reference, root):
    source = reference / "data/gqa"
    uvqa("prepare", "gqa", "--source", source)
    records = load(source / "testdev_balanced_questions.json").items()
    for ours, (number, theirs) in zip(stored(root, "gqa", "testdev"), records, strict=True):
        assert ours[:4] == (number, theirs["imageId"], theirs["question"], [theirs["answer"]])
        assert ours.details["entailed"] == theirs["entailed"]
    assert list(release_class("gqa").pictures(open_dataset(root, "gqa"), source)) == ["n166008"]
