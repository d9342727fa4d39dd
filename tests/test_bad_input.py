"""Each mistake ends the real command with its cause and the next step, and no traceback."""

import shutil

import pytest

from tests.datasets.releases import edit, features_of, tsv_line, write_clevr, write_vqa
from tests.helpers import refusal, start, train_command, uvqa
from universal_vqa.files import MAX_LINE, read_json, write_json

LONGEST_MESSAGE = 700
RN = "--config=configs/benchmark.py:model=rn,dataset=tiny,small"


def assert_says(message, *parts):
    assert all(part in message for part in parts) and len(message) < LONGEST_MESSAGE, message


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_a_process_ends_with_the_message_alone(tmp_path):
    process = start(["prepare", "clevr", "--source", tmp_path / "nowhere"])
    (line,) = process.communicate()[0].splitlines()
    assert process.returncode == 1
    assert_says(line, "Error: ", "nowhere does not exist", "Give the release's folder")


@pytest.mark.parametrize(
    ("kind", "change", "cause", "step"),
    [
        ("clevr", cut, "is cut short", "Download or save it again"),
        ("clevr", lambda path: path.write_text('{"questions": 1}'), "layout", "Check the dataset"),
        ("clevr", lambda path: path.write_text("[{}]"), "record 1", "Correct or remove it"),
        ("clevr", lambda path: path.write_text("[]"), "has no questions", "Check the dataset"),
        ("clevr", lambda path: path.unlink(), "has no file like", "Check the dataset"),
        ("gqa", lambda path: None, "has no file like", "It has the files of clevr"),
        (
            "clevr",
            lambda path: edit(path, lambda file: file["questions"][0].update(question="")),
            "has no text",
            "Fill it in",
        ),
    ],
)
def test_a_release(kind, change, cause, step, tmp_path):
    source = write_clevr(tmp_path / "release", {"val": range(3)})
    change(source / "questions/CLEVR_val_questions.json")
    assert_says(refusal("prepare", kind, "--source", source, "--data_dir", tmp_path), cause, step)


@pytest.mark.parametrize("name", ["features.tsv", "questions.csv", "questions.jsonl", "glove.txt"])
def test_a_line_past_the_limit(name, stored, tmp_path):
    where = f"--data_dir={stored[1]}"
    uvqa("prepare", "vqa1", "--source", write_vqa(tmp_path / "release", {"val2014": [7]}), where)
    (path := tmp_path / name).write_text("\n" + "a" * (MAX_LINE + 1))
    command = {
        "features": ["extract", "vqa1", "--features=bottom_up", "--from"],
        "questions": ["prepare", "custom", "--source"],
        "glove": ["train", RN, f"--workdir={tmp_path / 'new'}", "--config.word_vectors"],
    }[path.stem]
    message = refusal(*command, path, where)
    assert_says(message, f"{name}, line 2", "limit of 16,777,216", "one record on each line")


@pytest.mark.parametrize(
    ("pattern", "step"),
    [
        ("data/questions/tiny/dataset.json", "Restore it"),
        ("data/questions/tiny/*/dataset_info.json", "Prepare it again"),
        ("data/questions/tiny/*/*-train.array_record*", "Prepare it again"),
        ("data/features/*/scene/store.json", "Restore it"),
        ("data/features/*/scene/shard-*.json", "Restore it"),
        ("data/features/*/scene/shard-*.array_record", "uvqa extract"),
        ("run/results.json", "Restore it"),
    ],
)
def test_a_stored_file_that_is_cut_short(pattern, step, stored, tmp_path):
    (path,) = tmp_path.glob(pattern)
    cut(path)
    message = refusal("eval", stored[0], "--split=train", "--data_dir", stored[1])
    assert_says(message, str(path.parent), step)


def test_a_cache_that_is_cut_short_is_made_again(stored):
    run, data = stored
    uvqa("eval", run, "--split=train", "--data_dir", data)
    before = read_json(run / "results.json")
    assert len(list(map(cut, data.glob("questions/tiny/*/*.npz")))) > 0
    uvqa("eval", run, "--split=train", "--data_dir", data)
    assert read_json(run / "results.json") == before


def test_a_long_question_is_cut_and_counted_in_the_results(stored, tiny_source, tmp_path, capsys):
    source, where = shutil.copytree(tiny_source, tmp_path / "source"), f"--data_dir={stored[1]}"

    def lengthen_two(file):
        for number, record in enumerate(file["questions"]):
            record["question"] = "cube " * (1999 if number < 2 else 1)

    edit(source / "questions/CLEVR_val_questions.json", lengthen_two)
    uvqa("prepare", "clevr", "--source", source, "--name=long", "--features=scene", where)
    uvqa("eval", stored[0], "--dataset=long", where)
    result = read_json(stored[0] / "results.json")[-1]
    assert (result["count"], result["truncated"]) == (90, 2)
    assert "2 cut short" in capsys.readouterr().out


def test_features_from_another_extractor(stored):
    run, data = stored
    (path,) = data.glob("features/*/scene/store.json")
    write_json(path, read_json(path) | {"settings": {"weights": "others"}})
    message = refusal("eval", run, "--data_dir", data)
    assert_says(message, "has no scene features made by", "uvqa extract tiny --features scene")
    shutil.rmtree(path.parent)
    message = refusal("eval", run, "--split=train", "--data_dir", data)
    assert_says(message, "has no scene features", "uvqa extract tiny")


def test_features_imported_again_from_another_detector(tmp_path):
    source, root = write_vqa(tmp_path / "release", {"train2014": range(24)}), tmp_path / "data"

    def import_features(scale):
        shutil.rmtree(root / "features", ignore_errors=True)
        lines = [tsv_line(image, scale * features_of(image)) for image in range(24)]
        (source / "a.tsv").write_text("".join(lines))
        flags = ["--features=bottom_up", "--from", source, "--data_dir", root]
        uvqa("prepare", "vqa1", "--source", source, *flags)

    train = train_command(root, tmp_path / "run", "updn", "vqa1", epochs=1, holdout=0)
    import_features(1)
    uvqa(*train)
    import_features(2)
    assert_says(refusal(*train), "other features for image", "another --workdir")
    message = refusal("eval", tmp_path / "run", "--split=train")
    assert_says(message, "other features for image 0", "Import the earlier ones")
    import_features(1)
    uvqa(*train)


@pytest.mark.parametrize(
    ("flag", "cause", "step"),
    [
        ("--config.epocs=1", "no key 'epocs'", "Did you mean --config.epochs?"),
        ("--config.batch_size=0", "--config.batch_size", "must be above zero"),
        ("--config.optimizer.rate=inf", "--config.optimizer.rate", "must be above zero"),
        ("--config.holdout=-1", "--config.holdout", "cannot be negative"),
        ("--config.max_tokens=-1", "--config.max_tokens", "cannot be negative"),
        ("--config.optimizer.clip=-1", "--config.optimizer.clip", "cannot be negative"),
        ("--config.optimizer.average_decay=1", "average_decay", "must be below 1"),
        ("--config.holdout=1", "leaves nothing to train on", "Lower it"),
        ("--config.eval_splits=dev", "has no split 'dev'", "only "),
        ("--config.optimizer.name=tiger", "no optimizer 'tiger'", "adamax"),
        ("--config.runtime.precision=half", "no precision 'half'", "Choose from: auto"),
        ("--config.init_from=nowhere", "nowhere has no checkpoint", "Give the --workdir"),
        ("--workdir=store://runs/a", "cannot be a URL", "Give a folder"),
        ("--workdir=run/config.json", "config.json is a file", "Choose another --workdir"),
    ],
)
def test_a_setting(flag, cause, step, stored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_says(refusal("train", RN, "--data_dir=data", "--workdir=new", flag), cause, step)
