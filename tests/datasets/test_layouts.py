"""Small invented files in the layouts that people's datasets have."""

import re
import tarfile
from pathlib import Path

import pytest

from data_prep.captions.reading import read_captions
from data_prep.datasets import open_release
from data_prep.datasets.custom import Custom
from data_prep.datasets.table import Table
from tests.datasets.releases import stored
from tests.helpers import refusal, uvqa
from tests.scoring.commands import scored
from universal_vqa.data.catalog import open_dataset

ROOT = Path(__file__).parents[2]
SPOONS, CANOE = "How many spoons are on the tray?", "two women carry a red canoe to the lake ."
ANSWERS = ["3", "green", "no", "pear", "umbrella", "wood"]
BY_PICTURE = None


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    with tarfile.open(ROOT / "tests/fixtures/layouts.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("layouts"), filter="data")
    return folder


def questions_of(release):
    return [question for split in release.splits() for question in release.questions(split)]


def sizes(release):
    return {split: len([*release.questions(split)]) for split in release.splits()}


@pytest.mark.parametrize(
    ("source", "picture", "splits"),
    [
        ("answer_named_label/questions.jsonl", "images/kitchen_02.jpg", BY_PICTURE),
        ("aokvqa_direct_answers/questions.json", "images/kitchen_02.jpg", {"val": 6}),
        ("chartqa_names/questions.json", "png/kitchen_02.png", BY_PICTURE),
        ("chat_messages/chat.json", "images/kitchen_02.jpg", BY_PICTURE),
        ("coco_numeric_ids/questions.csv", "images/COCO_train2014_000000090817.jpg", BY_PICTURE),
        ("llava_conversations/chat.json", "images/kitchen_02.jpg", BY_PICTURE),
        ("lxmert_label/questions.json", "images/kitchen_02.jpg", BY_PICTURE),
        ("parquet_questions/train-00000-of-00001.parquet", "kitchen_02.png", BY_PICTURE),
        ("slake_img_name/questions.json", "imgs/scan90817/source.jpg", BY_PICTURE),
        ("split_files/data", "images/kitchen_02.jpg", {"test": 2, "train": 4}),
        ("ten_answers_metric/questions.json", "images/kitchen_02.jpg", {"val": 6}),
        ("two_files_own_pictures/data", "images/90817.jpg", BY_PICTURE),
        ("two_files_own_pictures/data/questions.json", "images/90817.jpg", BY_PICTURE),
    ],
)
def test_questions(source, picture, splits, layouts):
    release = Custom(layouts / source)
    questions = questions_of(release)
    assert sorted(next(iter(release.targets(q))) for q in questions) == ANSWERS
    (spoons,) = (question for question in questions if question.text == SPOONS)
    assert spoons.image.startswith(f"{picture}@") and next(iter(release.targets(spoons))) == "3"
    assert len({question.image for question in questions}) == 4
    assert sizes(release) == splits if splits else release.splits() == ["train", "val"]


@pytest.mark.parametrize(
    ("source", "picture", "split"),
    [
        ("flickr_token/photos.token.txt", "images/kitchen_02.jpg", ""),
        ("folder_with_captions_txt/data", "Images/kitchen_02.jpg", ""),
        ("imagefolder_splits/data", "train/kitchen_02.jpg", "train"),
        ("karpathy_restval/dataset_coco.json", "val2014/COCO_val2014_000000090817.jpg", "train"),
        ("parquet_captions/train-00000-of-00001.parquet", "kitchen_02.png", ""),
        ("sidecar_txt/photos", "kitchen_02.jpg", ""),
        ("textcaps_caption_str/textcaps.json", "train/kitchen_02.jpg", ""),
        ("vizwiz_rejected_captions/own.json", "images/kitchen_02.jpg", ""),
    ],
)
def test_captions(source, picture, split, layouts):
    table = Table(layouts / source)
    captions = list(read_captions(table, table.key))
    (canoe,) = (caption for caption in captions if caption.text.lower() == CANOE)
    assert len(captions) == 6 and canoe.image.startswith(f"{picture}@") and canoe.split == split


@pytest.mark.parametrize(
    "source", ["imagefolder_splits/data", "karpathy_restval/dataset_coco.json"]
)
def test_captions_keep_their_splits(source, layouts, pipeline, monkeypatch):
    monkeypatch.setenv("UNIVERSAL_VQA_SPACY", pipeline)
    release = open_release("captions", layouts / source)
    pictures = {s: len({q.image for q in release.questions(s)}) for s in release.splits()}
    assert pictures == {"train": 3, "val": 1}


@pytest.mark.parametrize(
    ("kind", "source", "found"),
    [
        ("captions", "caption_url_tsv/alt_texts.tsv", "'a brown dog sleeps"),
        ("captions", "label_studio_captions/export.csv", "'captioning'"),
        ("captions", "name_to_captions/captions.json", "'kitchen_01_jpg'"),
        ("captions", "shop_export/products.csv", "'Body (HTML)'"),
        ("custom", "label_studio_questions/export.json", "'annotations', 'data'"),
        ("custom", "pipes_no_header/qa_pairs.txt", "'kitchen_01', 'object'"),
        ("custom", "prefix_suffix/annotations.jsonl", "'prefix', 'suffix'"),
        ("custom", "rsvqa_three_files/data", "split_train_answers.json, split_train_images.json"),
        ("custom", "visual7w_nested/dataset.json", "'qa_pairs'"),
    ],
)
def test_rare_layouts_are_refused_with_the_way_forward(kind, source, found, layouts, root):
    message = refusal("prepare", kind, "--source", layouts / source)
    assert found in message and "prepare_records" in message


@pytest.mark.parametrize(
    ("source", "columns"),
    [
        ("prefix_suffix/annotations.jsonl", "question=prefix,answer=suffix"),
        ("pipes_no_header/qa_pairs.txt", "image=1,question=3,answer=4"),
    ],
)
def test_columns_can_be_named_or_numbered(source, columns, layouts, root):
    uvqa("prepare", "custom", "--source", layouts / source, "--columns", columns)
    found = {q.text: q for split in ("train", "val") for q in stored(root, "custom", split)}
    assert len(found) == 6 and found[SPOONS].answers == ["3"]
    assert found[SPOONS].image.rpartition("@")[0].endswith("kitchen_02.jpg")


def test_an_address_names_a_local_file(layouts):
    table = Table(layouts / "caption_url_tsv/alt_texts.tsv", columns={"caption": "1", "image": "2"})
    captions = {caption.text: caption.image for caption in read_captions(table, table.key)}
    assert len(captions) == 6 and captions[CANOE].startswith("images/kitchen_02.jpg@")


def test_the_manuals_conversion(layouts, root, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/datasets.md").read_text(), re.DOTALL)
    monkeypatch.chdir(layouts / "visual7w_nested")
    exec(code, {})
    assert open_dataset(root, "visual7w").splits == {"train": 5, "val": 1}
    spoons = next(q for q in stored(root, "visual7w", "train") if q.text == SPOONS)
    assert spoons.answers == ["3"] and spoons.image.startswith("v7w_90817.jpg@")


def test_pictures_inside_a_table_are_kept_for_extraction(layouts, root):
    uvqa("prepare", "custom", "--source", layouts / "parquet_questions")
    dataset = open_dataset(root, "custom")
    pictures = Custom.pictures(dataset, Path(dataset.source)).values()
    assert len(pictures) == 4 and all(path.is_relative_to(root) for path in pictures)
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in pictures)


def test_scored_labels_are_what_training_and_the_metric_go_by(layouts, tmp_path):
    source = layouts / "lxmert_label/questions.json"
    release = Custom(source, as_split="val")
    assert [*release.targets(questions_of(release)[0]).items()] == [("green", 1), ("teal", 0.3)]
    (tmp_path / "p.txt").write_text("teal\nyes\n4\nbamboo\ncoat\napple")
    result = scored("custom", source, "val", tmp_path / "p.txt", "--as_split=val")
    assert result["score"] == pytest.approx(30)


def test_a_table_without_answers_names_its_unused_columns(layouts, root, capsys):
    uvqa("prepare", "custom", "--source", layouts / "llava_question_text/questions.jsonl")
    assert open_dataset(root, "custom").splits == {"test": 6}
    assert "If one of category holds it" in capsys.readouterr().err


def test_a_test_file_alone_stays_whole(layouts):
    assert sizes(Custom(layouts / "split_files/data/testset.json")) == {"test": 2}
    assert Custom(layouts / "split_files/data/trainset.json").splits() == ["train", "val"]
    assert sizes(Custom(layouts / "split_files/data", as_split="dev")) == {"val": 6}


def test_a_blank_answer_is_named_or_skipped_with_a_count(layouts, root, capsys):
    command = ["prepare", "custom", "--source", layouts / "blank_answer_one_line/questions.json"]
    assert "record 5 (id 104): there is no answer" in refusal(*command)
    uvqa(*command, "--skip_bad_rows")
    assert sum(open_dataset(root, "custom").splits.values()) == 5
    assert "Left out 1 row" in capsys.readouterr().err


def test_a_missing_picture_is_found_before_any_synthesis(layouts, root, caplog):
    source = layouts / "missing_picture/captions.csv"
    message = refusal("prepare", "captions", "--source", source, "--pipeline=never_loaded")
    assert "line 8: there is no picture 'kitchen_01_x.jpg.1'" in message
    table = Table(source, skip_bad_rows=True)
    assert len([*read_captions(table, table.key)]) == 6 and "Left out 1 row" in caplog.text


def test_a_row_without_its_caption_is_counted(layouts, caplog):
    assert len([*read_captions(layouts / "flickr30k_pipes/results.csv")]) == 5
    assert "Left out 1 row with a blank caption" in caplog.text and "line 6" in caplog.text


@pytest.mark.parametrize(
    ("kind", "predictions", "score", "hint"),
    [
        ("gqa", "capitalised_predictions/predictions.json", 0, "would score 100.00"),
        ("gqa", "llava_predictions/answers.jsonl", 100, None),
        ("custom", "ten_answers_metric/predictions.json", 30, None),
    ],
)
def test_predictions(kind, predictions, score, hint, layouts, capsys):
    given = layouts / predictions
    source, split = (given.parent, "testdev")
    if kind == "custom":
        source, split = given.with_name("questions.json"), "val"
    assert scored(kind, source, split, given)["score"] == pytest.approx(score)
    said = capsys.readouterr().err
    assert hint in said if hint else not said
