"""Formats, folders and flags of a user's table, beyond the sample layouts."""

import io
import json

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image

from data_prep.datasets.captions import Captions
from data_prep.datasets.custom import Custom, question_rows
from data_prep.datasets.picture_folder import PictureFolder
from data_prep.datasets.table import Table
from data_prep.records import prepare_records
from tests.datasets.releases import save, stored
from tests.helpers import refusal
from universal_vqa.errors import UserError
from universal_vqa.vision.pictures import open_picture

HEADER = "image,question,answer\n"
ROW = {"image": "a.jpg", "question": "Why?", "answer": "no"}


@pytest.fixture
def folder(tmp_path):
    for name in "ab":
        save(tmp_path / f"{name}.jpg", name)
    return tmp_path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def read(path, **flags):
    release = Custom(path, **flags)
    return {split: [*release.questions(split)] for split in release.splits()}


def answers(path, **flags):
    return [question.answers for question in read(path, as_split="val", **flags)["val"]]


def png(colour):
    Image.new("RGB", (4, 4), colour).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def test_a_workbook_with_a_title_notes_and_a_sheet_for_each_split(folder):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the labels"])
    sheets = {"Train": [["a.jpg", "How many?", 2], [], ["a", "Is it?", True]]}
    sheets["Valid"] = [["b.jpg", "How far?", 1.5], ["c.jpg", "Why?", "no"]]
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in [[], ["Labels"], ["Image", "Question", "Answer"], *rows]:
            sheet.append(row)
    book.save(folder / "labels.xlsx")
    with pytest.raises(UserError, match="sheet Valid, row 5: there is no picture"):
        read(folder)
    found = read(folder, skip_bad_rows=True)
    expected = {"train": [["2"], ["yes"]], "val": [["1.5"]]}
    assert {split: [q.answers for q in found[split]] for split in found} == expected


@pytest.mark.parametrize("name", ["q.xlsx", "q.parquet", "q.docx"])
def test_a_file_that_is_not_what_it_is_called(name, folder):
    with pytest.raises(UserError, match=f"{name} .*is not"):
        read(write(folder / name, HEADER))


def test_parquet_shards_with_classes_and_pictures_of_one_name(tmp_path):
    about = {"info": {"features": {"label": {"names": ["no", "yes"], "_type": "ClassLabel"}}}}
    (tmp_path / "data").mkdir()
    shards = {"train-00000-of-00002": "red", "train-00001-of-00002": "blue", "test-0-of-1": "tan"}
    for name, colour in shards.items():
        row = {
            "image": {"bytes": png(colour), "path": "../0.png"},
            "question": "Is it?",
            "label": 1,
        }
        table = pa.Table.from_pylist([row], metadata={"huggingface": json.dumps(about)})
        pyarrow.parquet.write_table(table, tmp_path / f"data/{name}.parquet")
    release = Custom(tmp_path, root=tmp_path / "root")
    questions = [*release.questions("train"), *release.questions("test")]
    assert [question.answers for question in questions] == [["yes"]] * 3
    found = PictureFolder(release.picture_source(tmp_path)).locate(q.image for q in questions)
    assert [found[q.image].read_bytes() for q in questions] == list(map(png, shards.values()))


@pytest.mark.parametrize("name", ["val", "valid", "validate", "Validation", "dev", "my_valset"])
def test_a_file_for_each_split(name, folder):
    for split in ("training", name):
        save(folder / f"{split}/0.jpg", split)
        write(folder / f"{split}.csv", f"{HEADER}0.jpg,Why?,no")
    found = read(folder)
    assert found.keys() == {"train", "val"} and found["val"][0].image.startswith(f"{name}/0.jpg@")


def test_two_tables_of_one_split_are_not_joined_unasked(folder):
    for name in ("train", "train_old", "test"):
        write(folder / f"{name}.csv", f"{HEADER}a,Why?,no")
    with pytest.raises(UserError, match=r"has test.csv, train.csv, train_old.csv"):
        read(folder)


def test_the_folder_that_a_table_lies_in_is_not_its_split(folder):
    table = write(folder / "dev/q.csv", f"{HEADER}a,Why?,no\nb,Why?,no")
    assert read(table, images=folder).keys() == {"train", "val"}


def test_a_test_file_of_pairs_stays_whole(folder):
    rows = "\n".join(json.dumps(ROW | {"image": name, "split": "test"}) for name in "ab")
    assert Captions(write(folder / "pairs.jsonl", rows)).splits() == ["test"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (r"C:\Users\me\Pictures\only.jpg", "train/only.jpg"),
        (r"\\server\share\VAL\0.JPG", "val/0.jpg"),
        ("/home/me/train/0.jpg", "train/0.jpg"),
        ("https://example.invalid/x/only.jpg?v=2", "train/only.jpg"),
        (r"C:\data\val\only.jpg", "no picture"),
        (r"C:\other\0.jpg", "could be"),
    ],
)
def test_paths_of_another_machine(name, expected, tmp_path):
    for picture in ("train/only.jpg", "train/0.jpg", "val/0.jpg"):
        save(tmp_path / picture, picture)
    if "/" in expected:
        assert PictureFolder(tmp_path).find(name) == tmp_path / expected
    else:
        with pytest.raises(UserError, match=expected):
            PictureFolder(tmp_path).find(name)


@pytest.mark.parametrize("suffix", ["avif", "heic"])
def test_a_phones_photographs(suffix, tmp_path):
    import pillow_heif

    photograph, path = Image.new("RGB", (64, 48), "red"), tmp_path / f"IMG_1.{suffix}"
    (pillow_heif.from_pillow(photograph) if suffix == "heic" else photograph).save(path)
    seen = np.asarray(open_picture(PictureFolder(tmp_path).find("img_1")))
    np.testing.assert_allclose(seen.astype(int), np.asarray(photograph), atol=8)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match="IMG_1"):
        open_picture(path)


@pytest.mark.parametrize(
    "correct", [("blue", "3"), ("2", "2"), ("B", "b"), ("answer2", "Answer 2")]
)
def test_multiple_choice(correct, folder):
    text = "image,question,answer1,answer2,answer3,correct_answer\n"
    text += "a,Colour?,red,blue,green,{}\nb,How many?,2,3,4,{}".format(*correct)
    assert answers(write(folder / "q.csv", text)) == [["blue"], ["3"]]


def test_choices_counted_from_zero_are_refused(folder):
    text = "image,question,answer1,answer2,correct_answer\na,A?,red,blue,1\nb,B?,red,blue,0"
    with pytest.raises(UserError, match="line 3: correct_answer is 0"):
        read(write(folder / "q.csv", text))


def test_messages_in_typed_parts(folder):
    asked = [{"type": "image", "image": "b.jpg"}, {"type": "text", "text": "Why?"}]
    roles = {"system": "Be brief.", "user": asked, "assistant": [{"type": "text", "text": "No."}]}
    chat = {"messages": [{"role": role, "content": content} for role, content in roles.items()]}
    ((question,),) = read(save(folder / "q.jsonl", chat)).values()
    assert (question.image[:6], question.text, question.answers) == ("b.jpg@", "Why?", ["no"])


def test_chosen_columns_beat_the_usual_names(folder):
    table = write(folder / "q.csv", "image,question,answer,answer2,Short Answer\na,Why?,x,y,z")
    assert answers(table, columns={"answer": "short answer"}) == [["z"]]
    with pytest.raises(UserError, match="'Short Answer', which do not fit --columns"):
        read(table, columns={"answer": "long answer"})
    with pytest.raises(UserError, match="no field 'answr'"):
        read(table, columns={"answr": "x"})


def test_a_published_dataset_takes_no_flag_of_tables(folder, root):
    assert "does not take --as_split" in refusal("prepare", "gqa", "--source=.", "--as_split=val")


def test_records_of_python_are_read_once(folder, root):
    pictures = [Image.new("RGB", (4, 4), "red"), png("blue"), png("blue")]
    records = ({"image": p, "prompt": "How many?", "answer": np.int64(2)} for p in pictures)
    prepare_records(records, "mine", columns={"question": "prompt"}, as_split="train")
    questions = stored(root, "mine", "train")
    assert [q.answers for q in questions] == [["2"]] * 3 and len({q.image for q in questions}) == 2
    with pytest.raises(UserError, match=r"<mine>, record 2 \(id 7\): there is no picture"):
        prepare_records([ROW, ROW | {"image": "c.jpg", "id": 7}], "mine", images=folder)


def test_records_of_captions_start_no_process(folder, root, pipeline, monkeypatch):
    monkeypatch.setenv("UNIVERSAL_VQA_SPACY", pipeline)
    monkeypatch.setattr("data_prep.captions.grouping.CAPTIONS_PER_CHUNK", 1)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    monkeypatch.delattr("data_prep.captions.synthesis.ProcessPoolExecutor")
    records = ({"image": name, "caption": "A brown dog sleeps on a sofa."} for name in "ab")
    dataset = prepare_records(records, "mine", kind="captions", images=folder)
    assert dataset.splits.keys() == {"train", "val"}


def test_questions_can_be_read_in_order_as_far_as_needed(tmp_path):
    rows = "".join(f"{number}.jpg,Why?\n" for number in range(100))
    found = question_rows(Table(write(tmp_path / "q.csv", f'image,question\n{rows}"')))
    assert [next(found).cells["image"] for _ in range(2)] == ["0.jpg", "1.jpg"]
