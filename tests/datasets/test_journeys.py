"""Each column of the first paper's Table 2, and GQA, from official files to a score.

The miniatures have the same shapes, so one compiled model serves nearly all of them.
"""

import numpy as np
import pytest

from tests.datasets import releases
from tests.datasets.releases import write_tsv
from tests.helpers import refusal, saved_arrays, uvqa
from tests.scoring.commands import scored
from universal_vqa.checkpoints.restore import restore
from universal_vqa.config import load_config
from universal_vqa.evaluation.prediction import BatchPredictor, Predicted
from universal_vqa.files import read_json
from universal_vqa.training.train import create_task

TRAIN, VAL, TEST, UNSEEN = range(20), range(20, 30), range(30, 40), range(40, 50)
BOTH, REDIVIDED = {"train": TRAIN, "val": VAL}, {"train": TRAIN, "test": VAL}
# VQAv2 trains on train and val.
VQA2 = {"train2014": TRAIN[:10], "val2014": TRAIN[10:], "test2015": TEST, "test-dev2015": TEST[:4]}
COGENT = {"trainA": TRAIN, "valA": VAL, "valB": range(12)}
GQA = {"train_balanced": TRAIN, "val_balanced": VAL, "submission_all": TEST}
SETTINGS = {"epochs": 3, "batch_size": 4, "holdout": 0, "spatial_code": "none"}
SMALLEST = "small,ablation=mean_pooling"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Each release under its name, and all of them prepared in `data`."""
    home = tmp_path_factory.mktemp("journeys")
    releases.write_vqa(home / "vqa1", {"train2014": TRAIN, "val2014": VAL, "test2015": UNSEEN})
    releases.write_vqa(home / "vqa2", VQA2, version=2)
    releases.write_tdiuc(home / "tdiuc", BOTH)
    releases.write_redivided(home / "cvqa", REDIVIDED, "cvqa")
    releases.write_redivided(home / "vqacp2", REDIVIDED, "vqacp_v2")
    releases.write_clevr(home / "clevr", BOTH)
    releases.write_humans(home / "clevr_humans", BOTH)
    releases.write_clevr(home / "cogent", COGENT)
    releases.write_gqa(home / "gqa", GQA)

    write_tsv(home / "vqa1/coco.tsv", [*range(40), UNSEEN[0]])
    write_tsv(home / "gqa/objects.tsv", range(40), "n{}")
    for kind, splits in {"clevr": BOTH, "cogent": COGENT}.items():
        for split, images in splits.items():
            write_tsv(home / kind / f"{split}.tsv", images)
    for source in sorted(home.iterdir()):
        features = ["--features=bottom_up", "--from", source] if any(source.glob("*.tsv")) else []
        uvqa("prepare", source.name, "--source", source, "--data_dir", home / "data", *features)
    return home


def train(home, name, config, **values):
    flags = [f"--config.{key}={value}" for key, value in (SETTINGS | values).items()]
    workdir = home / "runs" / name
    if not workdir.exists():
        command = ["train", f"--config=configs/{config},{SMALLEST}", *flags]
        uvqa(*command, "--data_dir", home / "data", "--workdir", workdir)
    return workdir


def run_on(home, kind):
    return train(home, kind, f"benchmark.py:dataset={kind}")


def result(run, dataset, split):
    results = read_json(run / "results.json")
    return [entry for entry in results if (entry["dataset"], entry["split"]) == (dataset, split)][
        -1
    ]


@pytest.mark.parametrize(
    ("trained_on", "kind", "split", "metric"),
    [
        ("vqa1", "vqa1", "val", "vqa_accuracy"),
        ("tdiuc", "tdiuc", "val", "mean_per_type"),
        ("cvqa", "cvqa", "test", "vqa_accuracy"),
        ("vqacp2", "vqacp2", "test", "vqa_accuracy"),
        ("clevr", "clevr", "val", "accuracy"),
        ("clevr", "clevr_humans", "val", "accuracy"),
        ("cogent", "cogent", "valA", "accuracy"),
        ("cogent", "cogent", "valB_test", "accuracy"),
        ("gqa", "gqa", "val", "gqa_accuracy"),
        ("vqa1", "tdiuc", "val", "mean_per_type"),  # which wants "two" for "2"
    ],
)
def test_prepare_train_and_evaluate(trained_on, kind, split, metric, home):
    run = run_on(home, trained_on)
    uvqa("eval", run, "--dataset", kind, "--split", split)
    entry = result(run, kind, split)
    assert (entry["metric"], entry["score"], entry["count"]) == (metric, 100, 10)
    assert not entry["trained_on_split"]
    predictions = run / f"predictions/{kind}-{split}.json"
    alone = scored(kind, home / kind, split, predictions)
    del alone["guess"]  # a run's may also learn from its training split
    assert alone.items() <= entry.items()


def test_tdiucs_checkpoint_is_chosen_by_the_mean_over_types(home, tmp_path, monkeypatch):
    rows = [(i, i, *(("counting", "two") if i % 4 else ("color", "red"))) for i in range(40)]
    releases.write_tdiuc_split(tmp_path, "train", rows)
    uvqa("prepare", "tdiuc", "--source", tmp_path, "--name=skewed", "--data_dir", home / "data")
    config = load_config(f"benchmark.py:dataset=skewed,{SMALLEST}", ["--config.holdout=0.5"])
    task = create_task(config, home / "data")
    always_two = np.full(len(task.held_out), task.spec.vocabulary.answer_ids["two"])
    assert np.mean(task.held_out.rows.answers[:, 0] == always_two) > 0.6
    monkeypatch.setattr(
        BatchPredictor, "__call__", lambda *_: Predicted(["two"] * len(always_two), None)
    )
    assert task.validate(None) == pytest.approx(50)


def test_vqa2_trains_on_train_and_val_and_writes_submissions(home, capsys):
    run = train(home, "vqa2", "ramen_vqa2.py:")
    assert restore(run).metadata.train_splits == ["vqa2/train", "vqa2/val"]
    right = [{"question_id": 1000 * i, "answer": releases.DIGITS[i % 2]} for i in TEST]
    blank = [entry | {"answer": ""} for entry in right]
    assert read_json(run / "submissions/vqa2-test-dev.json") == right[:4] + blank[4:]

    uvqa("eval", run, "--split=test")
    assert read_json(run / "submissions/vqa2-test.json") == right
    assert "It has 10 questions, and the server wants 447,793" in capsys.readouterr().out

    uvqa("eval", run, "--dataset=vqacp2", "--split=train", "--metric=vqa_accuracy_2016")
    entry = result(run, "vqacp2", "train")
    assert entry["metric"] == "vqa_accuracy_2016"
    assert (entry["trained_on_split"], entry["overlap"]) == (True, 20)


def test_gqas_submission(home):
    uvqa("eval", run := run_on(home, "gqa"), "--split=submission")
    expected = [{"questionId": f"0{i}", "prediction": releases.DIGITS[i % 2]} for i in TEST]
    assert read_json(run / "submissions/gqa-submission.json") == expected


def test_an_incomplete_submission_is_not_written(home, capsys):
    run = run_on(home, "vqa1")
    assert "9 of the 10 questions" in refusal("eval", run, "--split=test")
    uvqa("eval", run, "--split=test", "--skip_missing")
    assert "No submission file: 9 questions have no features" in capsys.readouterr().out
    assert not (run / "submissions").exists()


def test_predictions_for_a_users_unlabelled_file(home):
    for image in TEST:
        releases.save(home / f"own/{image}.jpg", image)
    rows = [{"id": f"q{i}", "image": f"{i}.jpg", "question": releases.TEXT} for i in TEST]
    source = ["--source", releases.save(home / "own/new.json", rows), "--name=new"]
    features = ["--features=bottom_up", "--from", home / "vqa1/coco.tsv"]
    uvqa("prepare", "custom", *source, *features, "--data_dir", home / "data")
    uvqa("eval", run := run_on(home, "vqa1"), "--dataset=new")
    expected = [{"question_id": f"q{i}", "answer": releases.DIGITS[i % 2]} for i in TEST]
    assert read_json(run / "predictions/new-test.json") == expected


def test_cogent_a_again_after_fine_tuning_on_b(home):
    values = {"init_from": run_on(home, "cogent"), "train_splits": "valB_finetune", "epochs": 1}
    run = train(home, "cogent_b", "benchmark.py:dataset=cogent", **values)
    uvqa("eval", run, "--split=valB")
    entries = [result(run, "cogent", split) for split in ("valA", "valB_test", "valB")]
    assert [entry["score"] for entry in entries] == [100, 100, 100]
    assert [entry["overlap"] for entry in entries] == [0, 0, 2]
    assert [entry["trained_on_split"] for entry in entries] == [False, False, True]
    assert entries[0]["train_splits"] == ["cogent/trainA", "cogent/valB_finetune"]


def task_of(home, config, *overrides):
    config = load_config(f"configs/{config},{SMALLEST}", [f"--config.{o}" for o in overrides])
    return create_task(config, home / "data")


def test_fine_tuning_extends_the_vocabularies_by_token(home):
    """Alone, this data would put "a" and "0" in the rows that the parent has given to others."""
    path = releases.write_humans(home / "more", {"train": TRAIN}) / "CLEVR-Humans-train.json"
    text = path.read_text().replace("how many", "a a many").replace('"1"', '"0"')
    path.write_text(text)
    uvqa("prepare", "clevr_humans", "--source", path, "--name=more", "--data_dir", home / "data")
    parent = run_on(home, "clevr")
    task = task_of(home, "benchmark.py:dataset=more", f"init_from={parent}")

    old, known = saved_arrays(parent, "best"), restore(parent).spec.vocabulary
    assert task.spec.vocabulary.words == [*known.words, "a", "doodads"]
    assert task.spec.vocabulary.answers == ["1", "2", "0"]
    fresh = {name: np.ones_like(array) for name, array in old.items()}
    fresh["question.words.vectors"] = np.ones(np.add(old["question.words.vectors"].shape, (2, 0)))
    fresh["classifier.kernels.0"] = np.ones(np.add(old["classifier.kernels.0"].shape, (0, 1)))
    fresh["classifier.bias"] = np.ones(3)
    start = task.pretrained(fresh)
    np.testing.assert_array_equal(
        start["question.words.vectors"][:-2], old["question.words.vectors"]
    )
    np.testing.assert_array_equal(start["classifier.kernels.0"][:, :2], old["classifier.kernels.0"])
    assert abs(start["classifier.kernels.0"][:, 2]).max() < 0.01
    assert list(start["classifier.bias"]) == [*old["classifier.bias"], -8]


def test_fine_tuning_refuses_another_model(home):
    config = "--config=configs/benchmark.py:model=updn,dataset=clevr,small"
    flags = [f"--config.init_from={run_on(home, 'clevr')}", "--data_dir", home / "data"]
    assert "holds a ramen model" in refusal("train", config, *flags, "--workdir", home / "no")


def test_one_model_on_a_mixture_is_scored_on_each_dataset(home):
    run = train(home, "universal", "universal.py:")
    assert restore(run).spec.vocabulary.answers == ["1", "2", "one", "two"]
    results = read_json(run / "results.json")
    assert {entry["dataset"]: (entry["metric"], entry["score"]) for entry in results} == {
        "vqa2": ("vqa_accuracy", 100),
        "tdiuc": ("mean_per_type", 100),
        "gqa": ("gqa_accuracy", 100),
        "clevr": ("accuracy", 100),
    }


def test_a_mixtures_weights_are_its_shares_of_the_batches(home):
    overrides = ["dataset_weights=1,3", "holdout=0", "batch_size=40"]
    task = task_of(home, "universal.py:dataset=gqa+clevr", *overrides)
    assert sum(row < len(TRAIN) for row in task.sampler.rows[:40]) == 10


def test_a_default_test_split_without_features_is_passed_over(home, capsys):
    source = releases.write_vqa(home / "early", VQA2 | {"test-dev2015": UNSEEN[1:]}, version=2)
    uvqa("prepare", "vqa2", "--source", source, "--name=early", "--data_dir", home / "data")
    assert "with --split" in refusal("eval", run_on(home, "vqa1"), "--dataset=early")
    assert "early/test-dev has no features" in capsys.readouterr().out
