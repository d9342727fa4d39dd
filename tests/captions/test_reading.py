import json
import zipfile

import pytest

from data_prep.captions import grouping
from data_prep.captions.reading import holds_pairs, read_captions, read_pairs
from data_prep.captions.records import Caption, Pair
from universal_vqa.errors import UserError


def write(path, text):
    path.write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")
    return path


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def coco(names, *captions):
    return {
        "annotations": [{"image_id": image, "caption": text} for image, text in captions],
        "images": [{"id": image, "file_name": name} for image, name in names.items()],
    }


def images_of(path):
    with grouping.grouped(path) as (_, chunks):
        return [[(c.image, c.text) for c in image] for chunk in chunks for image in chunk]


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.csv", 'image,caption\na.jpg,"A dog, wet."\na.jpg,A cat.\n'),
        (
            "a.csv",
            "\ufeffMy pets\r\nFile Name;Caption 1;Caption 2\r\na.jpg;A dog, wet.;A  cat.\r\n",
        ),
        ("a.tsv", "image\ttext\na.jpg\tA dog, wet.\n\na.jpg\tA cat.\n"),
        ("a.csv", "image,captions\na.jpg,\"['A dog, wet.', 'A cat.']\"\n"),
        ("a.csv", 'image,comment,caption\na.jpg,blurred,"A dog, wet."\na.jpg,,A cat.\n'),
        ("a.jsonl", lines({"image": "a.jpg", "captions": ["A dog, wet.", "A cat."]})),
        ("a.json", {"image": "a.jpg", "captions": [{"text": "A dog, wet."}, {"text": "A cat."}]}),
        ("a.json", {"data": [{"img": "a.jpg", "caption": c} for c in ("A dog, wet.", "A cat.")]}),
        ("a.json", coco({7: "a.jpg"}, (7, "A dog, wet.\n"), (7, "A cat."))),
    ],
)
def test_every_layout_gives_the_same_captions(tmp_path, name, text):
    expected = [Caption("a.jpg", "A dog, wet."), Caption("a.jpg", "A cat.")]
    assert list(read_captions(write(tmp_path / name, text))) == expected


def test_objects_and_splits_are_read(tmp_path):
    table = (
        "image,caption,objects,split\na,[old] A dog.,Dog|ball,Validation\nb,,\"['cat']\",train\n"
    )
    assert list(read_captions(write(tmp_path / "a.csv", table))) == [
        Caption("a", "[old] A dog.", ("dog", "ball"), "val"),
        Caption("b", "", ("cat",), "train"),
    ]


def test_a_coco_zip_gives_each_photograph_once_with_its_split(tmp_path):
    old, new, other = "COCO_val2014_000000000009.jpg", "000000000009.jpg", "000000000010.jpg"
    files = {
        "captions_train2017.json": coco({9: new, 10: other}, (9, "A dog."), (10, "A cat.")),
        "captions_val2014.json": coco({9: old}, (9, "A dog.")),
        "instances_val2014.json": {},
    }
    with zipfile.ZipFile(tmp_path / "annotations.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(f"annotations/{name}", json.dumps(content))
    expected = [Caption(old, "A dog.", split="val"), Caption(other, "A cat.", split="train")]
    assert list(read_captions(tmp_path / "annotations.zip")) == expected
    assert list(read_captions(tmp_path)) == expected


def test_an_images_captions_come_together_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(grouping, "CAPTIONS_PER_CHUNK", 2)
    path = write(tmp_path / "a.csv", "image,caption\nz,1\na,2\nm,\nb,3\na,4\nz,5\n")
    assert images_of(path) == [[("z", "1"), ("z", "5")], [("a", "2"), ("a", "4")], [("b", "3")]]


def test_a_very_long_caption_is_cut_between_words(tmp_path):
    path = write(tmp_path / "a.csv", "image,caption\na," + "giraffe " * 50_000)
    [[(_, text)]] = images_of(path)
    assert set(text.split()) == {"giraffe"} and 1900 < len(text) <= grouping.MAX_CHARACTERS


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.csv", "image,label\na,b\n", "'image', 'label'. Say which is which"),
        ("a.csv", "image,caption\n", "has no captions"),
        ("a.csv", "image,caption\na,A dog.\n,A cat.\n", "line 3: no image"),
        ("a.csv", "image,caption\na,A dog, wet.\n", "line 2: too many cells"),
        ("a.csv", "image,caption,split\na,A dog.,\nb,A cat.,val\n", "line 2: there is no split"),
        ("a.csv", "image,caption,split\na,A dog.,train\na,A cat.,val\n", "both 'train' and 'val'"),
        ("a.jsonl", '{"image": "a", "caption": "b"}\n\n{"image": ', "line 3: this is not valid"),
        ("a.jsonl", lines({"image": "a", "caption": "b"}, {"image": "c"}), "line 2: there is no"),
        ("a.jsonl", lines({"image": "a", "caption": [["b"]]}), "line 1: caption must be text"),
        ("a.jsonl", lines({"image": "a", "caption": "b", "objects": [{}]}), "must be words"),
        ("a.json", coco({1: "a.jpg"}, (2, "A dog.")), "annotation 1: `images` has no id 2"),
        ("a.json", coco({1: None}, (1, "A dog.")), "not a COCO caption file"),
        ("a.json", coco({1: "a.jpg"}, (1, ["A dog."])), "not a COCO caption file"),
    ],
)
def test_bad_captions_are_located(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        images_of(write(tmp_path / name, text))


def test_an_edited_file_needs_only_three_fields(tmp_path):
    full = Pair("a.jpg", "Who is it?", "a man", "phrase", "qasrl", "A man.", ("man",))
    bare = [{"image": "b.jpg", "question": " Q? ", "answer": a} for a in (2, True, "Red", "dog")]
    path = write(tmp_path / "a.jsonl", lines(full._asdict(), *bare))
    first, *rest = read_pairs(path)
    assert holds_pairs(path) and first == full
    assert rest[0] == Pair("b.jpg", "Q?", "2", "number", "template", "")
    assert [pair[2:4] for pair in rest[1:]] == [
        ("yes", "yes/no"),
        ("red", "color"),
        ("dog", "object"),
    ]
    assert not holds_pairs(write(tmp_path / "b.jsonl", lines({"image": "a", "caption": "b"})))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"answer": ""}, "there is no answer"),
        ({"answer": ["a"]}, "answer must be one piece"),
        ({"question": "?"}, "the question has no text"),
        ({"method": "mine"}, "there is no method 'mine'"),
    ],
)
def test_a_bad_edit_is_located(tmp_path, change, message):
    good = {"image": "a", "question": "Q?", "answer": "b"}
    with pytest.raises(UserError, match=f"line 2: {message}"):
        list(read_pairs(write(tmp_path / "a.jsonl", lines(good, good | change))))
