"""Whatever goes wrong, the previous version of a dataset stays whole."""

import os
import signal
import subprocess
import sys
import zipfile

import pytest
import tensorflow_datasets as tfds

from tests.datasets.releases import TEXT, edit, stored, write_clevr, zipped
from tests.helpers import refusal, uvqa
from universal_vqa.data import question_set
from universal_vqa.data.catalog import open_dataset, prepared_names
from universal_vqa.files import sole_writer

KILLED_WHILE_WRITING = """
from data_prep.datasets.clevr import Clevr
Clevr.targets = lambda _, q: os.kill(os.getpid(), 9) if q.id == "900" else {q.answers[0]: 1.0}
"""
KILLED_BEFORE_THE_CARD = """
from universal_vqa.data.catalog import Dataset
Dataset.save = lambda _: os.kill(os.getpid(), 9)
"""
DISK_FULL = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"


@pytest.fixture
def source(tmp_path):
    return write_clevr(tmp_path / "release", {"train": range(6), "val": range(3)})


@pytest.mark.parametrize("fault", [KILLED_WHILE_WRITING, KILLED_BEFORE_THE_CARD, DISK_FULL])
def test_a_failed_job_leaves_the_previous_version(fault, source, root):
    uvqa("prepare", "clevr", "--source", source)
    before = stored(root, "clevr", "train")
    write_clevr(source, {"train": range(1000)})
    program = f"import os\n{fault}\nfrom universal_vqa.cli import main; main()"
    command = [sys.executable, "-B", "-c", program, "prepare", "clevr", "--source", source]
    job = subprocess.run(command, capture_output=True, text=True, env=os.environ)
    if fault == DISK_FULL:
        assert "Is the disk full?" in job.stderr and "Traceback" not in job.stderr
    else:
        assert job.returncode == -signal.SIGKILL
    assert stored(root, "clevr", "train") == before

    uvqa("prepare", "clevr", "--source", source)
    assert len(stored(root, "clevr", "train")) == 1000
    folders = [path for path in (root / "questions/clevr").iterdir() if path.is_dir()]
    assert folders == [open_dataset(root, "clevr").folder]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda records: records[1].update(question_index=0), "id 0 occurs twice"),
        (lambda records: records[1].update(question=" ?"), "question 1 has no text"),
        (lambda records: records[1].update(question="a" * 10_001), "the limit is 10,000"),
        (lambda records: records[1].pop("answer"), "1 of 3 questions have no answer"),
        (lambda records: records.clear(), "has no questions"),
    ],
)
def test_bad_questions_are_refused(change, message, source, root):
    uvqa("prepare", "clevr", "--source", source)
    edit(source / "questions/CLEVR_val_questions.json", lambda file: change(file["questions"]))
    assert message in refusal("prepare", "clevr", "--source", source)
    assert len(stored(root, "clevr", "val")) == 3


def test_tfds_reads_the_shards_in_order(source, root, monkeypatch):
    monkeypatch.setattr(question_set, "QUESTIONS_PER_SHARD", 3)
    uvqa("prepare", "clevr", "--source", source)
    builder = tfds.builder_from_directory(open_dataset(root, "clevr").folder)
    assert builder.info.splits["train"].shard_lengths == [3, 3]
    records = list(builder.as_data_source("train"))
    assert [(r["id"], r["text"]) for r in records] == [(b"%d" % i, TEXT.encode()) for i in range(6)]


def test_preparing_again_repairs_a_damaged_copy(source, root):
    uvqa("prepare", "clevr", "--source", source)
    before = stored(root, "clevr", "val")
    next(open_dataset(root, "clevr").folder.glob("*-val.array_record*")).write_bytes(b"damaged")
    uvqa("prepare", "clevr", "--source", source)
    assert stored(root, "clevr", "val") == before


def test_splits_can_be_chosen(source, root):
    assert "no split 'dev', only train, val" in refusal(
        "prepare", "clevr", "--source", source, "--splits=val,dev"
    )
    uvqa("prepare", "clevr", "--source", source, "--splits=val")
    assert open_dataset(root, "clevr").splits == {"val": 3}
    uvqa("prepare", "clevr", "--source", source, "--splits=train")
    piecemeal = open_dataset(root, "clevr")
    uvqa("prepare", "clevr", "--source", source)
    assert piecemeal == open_dataset(root, "clevr")


def test_generated_data_never_replaces_real_data(source, root, tiny_source):
    uvqa("prepare", "clevr", "--source", source)
    assert "Generated data would replace" in refusal("prepare", "clevr", "--source", tiny_source)


def test_a_second_writer_is_refused(source, root):
    with sole_writer(root / "questions/clevr"):
        assert "Another process" in refusal("prepare", "clevr", "--source", source)


@pytest.mark.parametrize("name", ["../out.json", "a/../../out.json", "/out.json", "..\\out.json"])
def test_a_zip_with_a_path_outside_its_folder(name, source, root, tmp_path):
    archive = zipped(source, tmp_path / "release.zip")
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr(name, "{}")
    assert "path outside its folder" in refusal("prepare", "clevr", "--source", archive)
    assert not prepared_names(root)


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_zip(damage, source, root, tmp_path):
    archive = zipped(source, tmp_path / "release.zip")
    data = bytearray(archive.read_bytes())
    data[data.index(b"train_questions.json") + 60] ^= 0xFF
    archive.write_bytes(data[:-40] if damage == "cut" else data)
    assert "damaged or cut short" in refusal("prepare", "clevr", "--source", archive)


def test_two_releases_in_one_folder_are_refused(source, root):
    write_clevr(source / "other", {"val": range(2)})
    assert "Give a --source with only one" in refusal("prepare", "clevr", "--source", source)


def test_a_missing_source(root, tmp_path):
    assert "does not exist" in refusal("prepare", "clevr", "--source", tmp_path / "nowhere")
    assert "--download" in refusal("prepare", "clevr")
