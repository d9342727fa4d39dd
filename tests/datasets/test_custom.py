import csv
import json
import tempfile
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.datasets.custom import Custom
from tests.datasets.releases import save, stored
from tests.helpers import refusal, uvqa
from universal_vqa.data.catalog import open_dataset
from universal_vqa.errors import UserError

CLEAN = """\
image,question,answer
my cat.jpg,"Is it red, or not?",yes
café.png,Сколько кошек?,2
café.png,What is it?,crème brûlée
"""
RECORDS = [
    {"image": "my cat.jpg", "question": "Is it red, or not?", "answer": True},
    {"image": "café.png", "question": "Сколько кошек?", "answer": 2},
    {"image": "café.png", "question": "What is it?", "answer": "crème brûlée"},
]
SEMICOLONS = CLEAN.replace(",", ";").replace('"Is it red; or not?"', "Is it red, or not?")
SAVED_FORMS = {
    "bom_crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old_mac.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": SEMICOLONS,
    "tabs.tsv": SEMICOLONS.replace(";", "\t"),
    "header.CSV": CLEAN.replace("image,question,answer", " Image Path , QUESTION,Answers"),
    "blank_rows.csv": CLEAN.replace("\n", "\n\n,,\n"),
    "title.csv": "sep=;\nMy questions;;\n" + SEMICOLONS,
    "spare_columns.csv": CLEAN.replace("\n", ",,\n"),
    "spreadsheet.csv": CLEAN.replace("yes", "TRUE").replace(",2", ",2.0").replace("crè", " Crè"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "paths.csv": CLEAN.replace("my cat.jpg", "Images\\My Cat.JPG").replace("café.png", "café"),
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"info": {"year": 1}, "questions": RECORDS}),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
}


def add_pictures(folder, *names):
    for name in names:
        save(folder / name, name)  # prepare never decodes a picture


@pytest.fixture
def folder(tmp_path):
    add_pictures(tmp_path / "shop", "images/my cat.jpg", "images/café.png")
    return tmp_path / "shop"


def write(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def read(path):
    release = Custom(path)
    pairs = [(q, split) for split in release.splits() for q in release.questions(split)]
    return sorted(pairs, key=lambda pair: int(pair[0].id))


@pytest.mark.parametrize("name", SAVED_FORMS)
def test_files_as_people_save_them(name, folder):
    clean = read(write(folder / "clean.csv", CLEAN))
    assert [question.answers for question, _ in clean] == [["yes"], ["2"], ["crème brûlée"]]
    assert read(write(folder / name, SAVED_FORMS[name])) == clean


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", "image,question,answers\ncafé.png,Why?,sofa | couch|couch"),
        ("q.csv", "image,question,answer 1,answer2,answer_3,answer4\ncafé,Why?,sofa,couch,couch,"),
        ("q.csv", "image,question,answers\ncafé.png,Why?,\"['sofa', 'couch', 'couch']\""),
        ("q.jsonl", '{"image": "café", "question": "Why?", "answers": ["sofa", "couch", "couch"]}'),
    ],
)
def test_several_answers(name, text, folder):
    ((question, _),) = read(write(folder / name, text))
    assert question.answers == ["sofa", "couch", "couch"]
    assert list(Custom(folder / name).targets(question).items()) == [("couch", 1), ("sofa", 0.5)]


GOOD = '{"image": "café", "question": "Why?", "answer": "no"}'


@pytest.mark.parametrize(
    ("name", "text", "line", "cause"),
    [
        ("q.csv", CLEAN + "dog.jpg,Why?,no", 5, "no picture 'dog.jpg'"),
        ("q.csv", CLEAN + "\ncafé.png,Red, or not?,no", 6, "too many cells"),
        ("q.csv", CLEAN + 'café.png,"Why?,no\ncafé.png,Why?,no', 5, "quotation marks"),
        ("q.csv", CLEAN + "café.png,,no", 5, "has no text"),
        ("q.csv", CLEAN + ",Why?,no", 5, "no image"),
        ("q.csv", CLEAN + "café.png,Why?", 5, "no answer"),
        ("q.csv", CLEAN.encode("cp1252", "replace"), 3, "not UTF-8"),
        ("q.csv", "café.png,Why?,no", 1, "the columns are 'café.png', 'Why?', 'no'. Say"),
        ("q.csv", "image,question,answer,Answer\ncafé,Why?,no,yes", 2, "two columns"),
        ("q.csv", "image,photo,question,answer\ncafé,my cat,Why?,no", 2, "could each be"),
        ("q.csv", "image,question,answers\ncafé,Why?,red; pink", 2, "one answer or several"),
        ("q.csv", "image,question,answers\ncafé,Why?,['red' 'pink']", 2, "not a list"),
        ("q.csv", "id,image,question,answer\n1,café,Why?,no\n1,café,Who?,me", 3, "also on line 2"),
        ("q.csv", "image,question,answer,split\ncafé,Why?,no,val\ncafé,Who?,me,", 3, "no split"),
        ("q.jsonl", f"{GOOD}\n\n{GOOD[:-1]}\n{GOOD}", 3, "not valid JSON"),
        ("q.jsonl", f"{GOOD}\n7", 2, "must be an object"),
        ("q.json", f"[\n{GOOD},\n{GOOD[:-1]}\n]", 4, "not valid JSON"),
        ("q.jsonl", GOOD.replace("}", ', "answer": "yes"}'), 1, "two columns"),
        ("q.json", GOOD.replace('"no"', '{"a": "b"}'), 1, "answer must be text"),
        ("q.json", GOOD.replace('"no"', '{"a": 7}'), 1, "between 0 and 1"),
        ("q.json", GOOD.replace("Why", "\\ud800"), 1, "broken character"),
    ],
)
def test_a_problem_is_given_with_its_file_line_and_cause(name, text, line, cause, folder, root):
    message = refusal("prepare", "custom", "--source", write(folder / name, text))
    assert f"{folder / name}, line {line}: " in message and cause in message


def test_a_name_that_fits_two_pictures_is_refused(folder):
    add_pictures(folder, "old/café.png")
    with pytest.raises(UserError, match=r"line 3: 'café.png' could be"):
        read(write(folder / "q.csv", CLEAN))


def test_a_folder_must_hold_one_table(folder):
    assert read(write(folder / "q.csv", CLEAN)) == read(folder)
    write(folder / "r.json", "[]")
    with pytest.raises(UserError, match=r"has q.csv, r.json"):
        read(folder)


def test_the_split_is_by_picture_and_outlasts_new_rows(folder):
    def splits(count):
        names = [f"{copy}{i}.jpg" for i in range(count) for copy in "ab"]
        for name in names:
            save(folder / name, name[1:])
        rows = "".join(f"{name},Why?,no\n" for name in names)
        return [
            split for _, split in read(write(folder / "q.csv", f"image,question,answer\n{rows}"))
        ]

    assert sorted(splits(2)) == ["train", "train", "val", "val"]
    few, many = splits(100), splits(200)
    assert many[::2] == many[1::2] and many[:200] == few
    assert 20 < many.count("val") < 60


def test_given_splits_and_unlabelled_questions(folder):
    text = "image,question,answer,split\ncafé,A?,no,Training\ncafé,B?,no,dev\ncafé,C?,,test"
    assert [split for _, split in read(write(folder / "q.csv", text))] == ["train", "val", "test"]
    release = Custom(write(folder / "q.csv", "image,question\ncafé,A?"))
    assert release.splits() == list(release.protocol.eval_splits) == ["test"]


def test_a_replaced_picture_is_another_image(folder, root):
    def prepare():
        uvqa("prepare", "custom", "--source", write(folder / "q.csv", CLEAN))
        dataset = open_dataset(root, "custom")
        found = Custom.pictures(dataset, Path(dataset.source))
        assert {q.image for s in dataset.splits for q in stored(root, "custom", s)} == set(found)
        return dataset, {path.name: key for key, path in found.items()}

    dataset, before = prepare()
    save(folder / "images/café.png", "another picture")
    with pytest.raises(UserError, match="has changed since it was prepared"):
        Custom.pictures(dataset, folder)
    again, after = prepare()
    assert again.collection == dataset.collection
    assert before["my cat.jpg"] == after["my cat.jpg"] and before["café.png"] != after["café.png"]


def test_pictures_can_be_elsewhere_and_can_move(folder, root, tmp_path):
    table = write(tmp_path / "q.csv", CLEAN)
    add_pictures(tmp_path / "other", "my cat.jpg", "café.png")
    for name in ("shop", "other"):
        uvqa("prepare", "custom", "--source", table, "--images", tmp_path / name, "--name", name)
    shop = open_dataset(root, "shop")
    assert shop.collection != open_dataset(root, "other").collection
    assert len(Custom.pictures(shop, (folder / "images").rename(tmp_path / "moved"))) == 2


WORDS = st.text(st.sampled_from("ab é猫,;\t\"'\n"), max_size=8).map(lambda text: f"x{text}x")


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_text_reads_the_same_from_csv_and_json(pairs, delimiter):
    records = [{"image": "a.jpg", "question": text, "answer": answer} for text, answer in pairs]
    with tempfile.TemporaryDirectory() as name:
        add_pictures(folder := Path(name), "a.jpg")
        with (folder / "q.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, records[0], delimiter=delimiter)
            writer.writeheader()
            writer.writerows(records)
        questions = read(folder / "q.csv")
        assert questions == read(save(folder / "q.json", records))
    assert [q.text.split() for q, _ in questions] == [text.split() for text, _ in pairs]
