import json
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.datasets import open_release, release_class, tdiuc
from data_prep.datasets.cogent import Cogent
from data_prep.datasets.vqa import Vqa1
from tests.datasets import releases
from tests.datasets.releases import edit, save, stored, zipped
from tests.helpers import refusal, uvqa
from universal_vqa.data.answers import learned_answers
from universal_vqa.data.catalog import open_dataset
from universal_vqa.errors import UserError

A, B = range(1, 11), range(11, 16)
COCO = {"train2014": A, "val2014": B, "test2015": range(20, 24), "test-dev2015": [21]}
BOTH = {"train": A, "val": B}
WRITERS = {
    "clevr": lambda folder: releases.write_clevr(folder, BOTH | {"test": B}),
    "clevr_humans": lambda folder: releases.write_humans(folder, BOTH),
    "cogent": lambda folder: releases.write_clevr(folder, {"trainA": A, "valB": B, "testA": B}),
    "vqa1": lambda folder: releases.write_vqa(folder, COCO),
    "vqa2": lambda folder: releases.write_vqa(folder, COCO, version=2),
    "cvqa": lambda folder: releases.write_redivided(folder, {"train": A, "test": B}, "cvqa"),
    "vqacp2": lambda folder: releases.write_redivided(folder, {"train": A, "test": B}, "vqacp_v2"),
    "tdiuc": lambda folder: releases.write_tdiuc(folder, BOTH),
    "gqa": lambda folder: releases.write_gqa(folder, {"train_balanced": A, "test_balanced": B}),
}
VQA_SIZES = {"train": 10, "val": 5, "test": 4, "test-dev": 1}
SIZES_AND_UNLABELLED = {
    "clevr": ({"train": 10, "val": 5, "test": 5}, {"test"}),
    "clevr_humans": ({"train": 10, "val": 5}, set()),
    "cogent": (
        {"trainA": 10, "valB": 5, "testA": 5, "valB_finetune": 1, "valB_test": 4},
        {"testA"},
    ),
    "vqa1": (VQA_SIZES, {"test", "test-dev"}),
    "vqa2": (VQA_SIZES, {"test", "test-dev"}),
    "cvqa": ({"train": 10, "test": 5}, set()),
    "vqacp2": ({"train": 10, "test": 5}, set()),
    "tdiuc": ({"train": 10, "val": 5}, set()),
    "gqa": ({"train": 10, "test": 5}, {"test"}),
}


def read_all(kind, source):
    release = open_release(kind, source)
    return {split: list(release.questions(split)) for split in release.splits()}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_folder_and_its_zip_prepare_alike(kind, tmp_path, root):
    folder = WRITERS[kind](tmp_path / "release")
    uvqa("prepare", kind, "--source", folder, "--name", "loose")
    uvqa("prepare", kind, "--source", zipped(folder, tmp_path / "release.zip"), "--name", "zip")
    dataset, (sizes, unlabelled) = open_dataset(root, "loose"), SIZES_AND_UNLABELLED[kind]
    assert dataset.splits == sizes
    assert set(sizes) - set(dataset.labelled) == unlabelled
    assert dataset.fingerprint == open_dataset(root, "zip").fingerprint
    assert {split: len(stored(root, "zip", split)) for split in sizes} == sizes


@pytest.mark.parametrize("kind", WRITERS)
def test_a_byte_order_mark_and_indentation_change_nothing(kind, tmp_path):
    clean = read_all(kind, WRITERS[kind](tmp_path))
    for path in tmp_path.rglob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=1)
        path.write_text(text, "utf-8-sig", newline="\r\n")
    assert read_all(kind, tmp_path) == clean


@pytest.mark.parametrize("kind", WRITERS)
def test_a_truncated_file_is_named(kind, tmp_path, root):
    path = max(WRITERS[kind](tmp_path / "release").rglob("*.json"))
    path.write_bytes(path.read_bytes()[:-30])
    assert f"{path} is cut short" in refusal("prepare", kind, "--source", tmp_path / "release")


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("files", WRITERS)
def test_the_files_of_another_dataset_are_refused_with_its_name(kind, files, tmp_path):
    if kind == files:
        assert read_all(kind, WRITERS[files](tmp_path))
        return
    with pytest.raises(UserError, match=rf"(files of|or|dataset is) {files}\b"):
        read_all(kind, WRITERS[files](tmp_path))


def test_a_malformed_record_is_located(tmp_path):
    path = WRITERS["clevr"](tmp_path) / "questions/CLEVR_val_questions.json"
    edit(path, lambda file: file["questions"][2].pop("question"))
    with pytest.raises(UserError, match=r"val_questions.json, record 3 .* field `question`"):
        read_all("clevr", tmp_path)


def test_the_public_generators_spelling(tmp_path):
    steps = [
        {"type": "scene", "inputs": [], "value_inputs": []},
        {"type": "filter_color", "inputs": [0], "value_inputs": ["red"]},
        {"type": "exist", "inputs": [1], "value_inputs": []},
    ]
    records = [
        releases.clevr_record("val", i) | {"question_index": i, "answer": a, "program": steps}
        for i, a in enumerate([True, False, 1, 0])
    ]
    save(tmp_path / "CLEVR_val_questions.json", {"questions": records})
    questions = read_all("clevr", tmp_path)["val"]
    assert [question.answers for question in questions] == [["yes"], ["no"], ["1"], ["0"]]
    assert questions[0].types == {"function": "exist", "family": "exist"}
    assert questions[0].details == {"program": "scene() filter_color(0,red) exist(1)"}


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.dictionaries(st.integers(0, 10**6), st.lists(st.text(), min_size=10, max_size=10)),
    st.integers(),
)
def test_annotations_join_by_id_in_any_order(answers, seed):
    annotations = [releases.vqa_annotation(image, answers=answers[image]) for image in answers]
    random.Random(seed).shuffle(annotations)
    with tempfile.TemporaryDirectory() as name:
        folder = releases.write_vqa(Path(name), {"val2014": list(answers)})
        save(folder / "mscoco_val2014_annotations.json", {"annotations": annotations})
        questions = read_all("vqa1", folder)["val"]
    assert [(int(q.image), q.answers) for q in questions] == list(answers.items())


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(list(WRITERS)), st.randoms(), JSON)
def test_any_damage_gives_questions_or_a_message(kind, rng, junk):
    def damage(value):
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if value[key] and isinstance(value[key], dict | list) and rng.random() < 0.85:
            damage(value[key])
        else:
            value[key] = junk

    with tempfile.TemporaryDirectory() as name:
        edit(rng.choice(sorted(WRITERS[kind](Path(name)).rglob("*.json"))), damage)
        try:
            splits = read_all(kind, Path(name))
        except UserError as error:
            assert name in str(error)
            return
    for question in (question for questions in splits.values() for question in questions):
        assert all(isinstance(text, str) for text in [*question[:3], *question.answers])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda records: records.pop(), "question 110 is repeated or not annotated"),
        (lambda records: records.insert(0, records[0]), "150 is annotated twice"),
        (lambda records: records.append(releases.vqa_annotation(99)), "annotation of 990"),
        (lambda records: records[0].update(image_id=3), "150 is about another image"),
    ],
)
def test_annotations_that_do_not_fit_their_questions(change, message, tmp_path):
    path = WRITERS["vqa1"](tmp_path) / "mscoco_val2014_annotations.json"
    edit(path, lambda file: change(file["annotations"]))
    with pytest.raises(UserError, match=message):
        read_all("vqa1", tmp_path)


def test_vqa_targets_are_the_metrics_marks_with_the_main_answer_first(tmp_path):
    answers = ["red", "Two", "2", "the dog", "dog", "dog.", "cat", "cat", "cat", "cat"]
    releases.write_vqa(tmp_path, {"val2014": [1]})
    annotation = releases.vqa_annotation(1, answers=answers)
    save(tmp_path / "mscoco_val2014_annotations.json", {"annotations": [annotation]})
    release = Vqa1(tmp_path)
    targets = release.targets(next(release.questions("val")))
    assert list(targets.items()) == [("cat", 1), ("red", 0.3), ("2", 0.6), ("dog", 0.9)]


def test_counts_and_the_vocabularys_ceiling_are_printed(tmp_path, root, capsys):
    """Only "2" occurs nine times in train and val together."""
    source = releases.write_vqa(tmp_path, {"train2014": [1, 3, 5, 7, 2], "val2014": range(9, 19)})
    uvqa("prepare", "vqa1", "--source", source)
    assert learned_answers(open_dataset(root, "vqa1"), ["train"]) == ["2"]
    assert capsys.readouterr().out.splitlines() == [
        "vqa1/train: 5 questions (official: 248,349); "
        "the 1 answers learned allow an accuracy of 80.00",
        "vqa1/val: 10 questions (official: 121,512); "
        "the 1 answers learned allow an accuracy of 50.00",
    ]


def test_redivided_sets_learn_the_thousand_commonest_training_answers(tmp_path, root):
    images = range(1200)
    releases.write_redivided(tmp_path, {"train": images, "test": [1]}, "vqacp_v2")
    annotations = [releases.vqa_annotation(i, answers=[f"a{i % 1100:04}"] * 10) for i in images]
    save(tmp_path / "vqacp_v2_train_annotations.json", annotations)
    uvqa("prepare", "vqacp2", "--source", tmp_path)
    answers = learned_answers(open_dataset(root, "vqacp2"), ["train"])
    assert answers == [f"a{i:04}" for i in range(1000)]


def test_cogents_sub_splits_divide_val_b_by_image(tmp_path):
    path = releases.write_clevr(tmp_path, {"valB": range(20)}) / "questions"
    edit(
        path / "CLEVR_valB_questions.json",
        lambda file: file["questions"].append(file["questions"][0] | {"question_index": 20}),
    )
    release = Cogent(tmp_path)
    assert [int(q.id) for q in release.questions("valB_finetune")] == [0, 1, 2, 3, 20]
    assert [int(q.id) for q in release.questions("valB_test")] == list(range(4, 20))


def test_gqas_chunks_are_one_split_and_ids_keep_their_zeros(tmp_path):
    for chunk in range(2):
        path = tmp_path / f"train_all_questions/train_all_questions_{chunk}.json"
        save(path, {f"00{chunk}": releases.gqa_record(chunk, isBalanced=False)})
    assert [q.id for q in read_all("gqa", tmp_path)["train_all"]] == ["000", "001"]


def test_which_datasets_share_a_collection(tmp_path, root, monkeypatch):
    def collection(kind):
        return open_release(kind, WRITERS[kind](tmp_path / kind)).collection(root)

    assert {collection(kind) for kind in ("vqa1", "vqa2", "cvqa", "vqacp2", "tdiuc")} == {"coco"}
    assert len({collection(kind) for kind in ("vqa1", "gqa", "clevr", "cogent")}) == 4
    monkeypatch.setattr(tdiuc, "COCO_TRAIN_AND_VAL", 14)  # one fewer than its low image ids
    assert collection("tdiuc") == "tdiuc"


def test_tdiuc_knows_visual_genomes_ids():
    names = [("2321938", "a"), ("42", "a"), ("42", "vg_gqa_obj36"), ("92321938", "vg")]
    keys = [tdiuc.Tdiuc.key_of(*name) for name in names]
    assert keys == ["92321938", "42", "90000042", "92321938"]


def test_humans_joins_clevr_and_never_generated_data(tmp_path, root, tiny_source, capsys):
    humans = ["prepare", "clevr_humans", "--source", WRITERS["clevr_humans"](tmp_path / "humans")]
    uvqa(*humans)
    assert "share no features" in capsys.readouterr().out
    assert "No dataset 'mine'" in refusal(*humans, "--clevr=mine")

    uvqa("prepare", "clevr", "--source", tiny_source)
    assert "clevr is generated data" in refusal(*humans)

    uvqa("prepare", "clevr", "--source", WRITERS["clevr"](tmp_path / "clevr"), "--name=mine")
    uvqa(*humans, "--clevr=mine")
    ours, clevr = open_dataset(root, "clevr_humans"), open_dataset(root, "mine")
    assert (ours.collection, ours.source) == (clevr.collection, clevr.source)


def test_coco_pictures_go_by_cocos_names_only(tmp_path):
    names = ["COCO_val2014_000000000042.jpg", "000000000007.jpg", "9.jpg", "._000000000008.jpg"]
    for name in names:
        (tmp_path / name).touch()
    found = release_class("tdiuc").pictures(None, tmp_path)
    assert found == {"42": tmp_path / names[0], "7": tmp_path / names[1]}


def test_two_different_pictures_with_one_name_are_refused(tmp_path):
    for folder in ("real", "generated"):
        save(tmp_path / folder / "CLEVR_val_000000.png", folder)
    with pytest.raises(UserError, match="differ"):
        release_class("clevr").pictures(None, tmp_path)


def test_a_flag_of_another_dataset_is_refused(tmp_path, root):
    assert "clevr does not take --choices" in refusal(
        "prepare", "clevr", "--source", tmp_path, "--choices=x.json"
    )
