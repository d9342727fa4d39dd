"""`config.json` is what ran, and a run resumes with it."""

import json
import os
import shutil
from pathlib import Path

import pytest

import universal_vqa
from tests.helpers import refusal, train_command, uvqa
from universal_vqa.config import load_config
from universal_vqa.files import read_json
from universal_vqa.models import MODELS
from universal_vqa.reporting.runs import read_run
from universal_vqa.training.optimizer import learning_rate
from universal_vqa.training.train import create_task, settle_config


@pytest.fixture(scope="module")
def renamed(tiny_data, tmp_path_factory):
    """A data folder whose datasets' names say nothing of their kinds, or mislead."""
    root = shutil.copytree(tiny_data, tmp_path_factory.mktemp("renamed"), dirs_exist_ok=True)
    for name, kind in {"vqa2_full": "vqa2", "other": "gqa", "vqa1": "custom"}.items():
        path = shutil.copytree(root / "questions/tiny", root / "questions" / name) / "dataset.json"
        path.write_text(json.dumps(read_json(path) | {"kind": kind}))
    return root


@pytest.mark.parametrize(
    ("reference", "flags", "key", "value"),
    [
        ("mac.py:dataset=vqa2_full", [], "loss", "bce"),
        ("mac.py:dataset=other+vqa2_full", [], "loss", "bce"),
        ("mac.py", ["--config.dataset=vqa2_full"], "loss", "bce"),
        ("mac.py:dataset=vqa1", [], "loss", "softmax"),
        ("mac.py:dataset=vqa2_full", ["--config.loss=softmax"], "loss", "softmax"),
        ("ramen_clevr.py:dataset=vqa2_full", [], "network.question_dropout", 0.5),
        ("updn.py:dataset=tiny", [], "batch_size", 64),
        ("ban.py:dataset=tiny", [], "batch_size", 64),
        ("ban.py:dataset=other", [], "word_vectors", "stanfordnlp/glove"),
        ("ban.py:dataset=other,narrow", [], "word_vectors", ""),
        ("ban.py:dataset=tiny", [], "word_vectors", ""),
        ("ramen_clevr.py:dataset=tiny,narrow", [], "spatial_code", "ground"),
        ("ramen_clevr.py:dataset=other,narrow", [], "sort_regions", False),
        ("finetune.py:dataset=vqa2_full", [], "new_head", True),
        ("finetune.py:dataset=vqa1", [], "new_head", False),
        ("finetune.py:dataset=vqa2_full,small", [], "new_head", False),
    ],
)
def test_the_recipe_follows_the_kind_of_dataset(renamed, reference, flags, key, value):
    assert settle_config(load_config(reference, flags), None, renamed)[0][key] == value


@pytest.mark.parametrize("model", MODELS)
def test_every_model_learns_from_captions_by_the_papers_recipe(model):
    config = load_config(f"configs/zero_shot.py:model={model}")
    rates = [float(learning_rate(config, epoch, 1)) for epoch in range(4, 40)]
    assert rates == pytest.approx([1e-5] * 36)
    assert (config.loss, config.schedule.halve_on_plateau) == ("bce", False)


def test_every_value_is_resolved_and_results_name_the_version(unbroken):
    config = read_json(unbroken / "config.json")
    resolved = {
        "features": "scene",
        "spatial_code": "none",
        "max_tokens": 45,
        "dataset_kind": "clevr",
    }
    assert (
        config.items() >= (resolved | {"train_splits": ["train"], "eval_splits": ["val"]}).items()
    )
    assert config["runtime"]["precision"] != "auto"
    assert read_json(unbroken / "results.json")[0]["version"] == universal_vqa.__version__


def test_print_config_trains_nothing(tiny_data, tmp_path, capsys):
    uvqa(
        "train",
        "--config=updn.py:dataset=tiny",
        "--print_config",
        f"--data_dir={tiny_data}",
        f"--workdir={tmp_path / 'run'}",
    )
    printed = json.loads(capsys.readouterr().out)
    assert (printed["optimizer"]["rate"], printed["batch_size"]) == (2e-3, 64)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "change", ["network.projection_width=16", "spatial_code=position", "ablation=mean_pooling"]
)
def test_init_from_refuses_what_it_cannot_apply(command, unbroken, tmp_path, change):
    message = refusal(*command(tmp_path, init_from=unbroken), f"--config.{change}")
    assert change.removeprefix("ablation=").partition("=")[0] in message


def test_init_from_records_the_network_that_it_takes(unbroken, tiny_data):
    config = load_config("ramen_clevr.py:dataset=tiny", [f"--config.init_from={unbroken}"])
    network = create_task(config, tiny_data).metadata.config["network"]
    assert network == read_json(unbroken / "config.json")["network"] | {"classifier_dropout": 0.5}


def test_a_fine_tuning_run_resumes_without_its_parent(command, run, tmp_path, capsys):
    uvqa(*command(tmp_path / "child", init_from=run))
    shutil.rmtree(run)
    uvqa(*command(tmp_path / "child", init_from=run, epochs=3))
    assert "Resuming" in capsys.readouterr().out


def test_a_run_keeps_its_recipe_when_the_file_changes(tiny_data, tmp_path, capsys):
    faster = "cpu_recipe(config); config.optimizer.rate = 0.5"
    recipe = (Path(__file__).parents[2] / "configs/updn.py").read_text()
    arguments = train_command(tiny_data, tmp_path / "run", schedule__cosine=False)
    arguments[1] = f"--config={tmp_path}/mine.py:dataset=tiny,small"
    (tmp_path / "mine.py").write_text(recipe)
    uvqa(*arguments)
    before = read_json(tmp_path / "run/config.json")
    (tmp_path / "mine.py").write_text(
        recipe.replace("width=128", "width=16").replace("cpu_recipe(config)", faster)
    )
    uvqa(*arguments, "--config.epochs=3")
    assert "keeps its own values" in capsys.readouterr().out
    assert read_json(tmp_path / "run/config.json") == before | {"epochs": 3}
    assert "optimizer.rate: 0.01 -> 0.5" in refusal(
        *arguments, "--config.epochs=3", "--config.optimizer.rate=0.5"
    )
    assert "size: 'small' -> 'narrow'" in refusal(
        *arguments, "--config.epochs=3", "--config.size=narrow"
    )

    config = load_config(arguments[1].removeprefix("--config="), arguments[4:])
    config.epochs, config.seed = 3, 1
    with pytest.raises(universal_vqa.UserError, match="seed: 0 -> 1"):
        universal_vqa.train(config, tmp_path / "run", tiny_data)


def test_the_rate_of_a_cosine_run_never_rises_again(tiny_data, tmp_path):
    uvqa(*train_command(tiny_data, tmp_path, "updn", holdout=0))
    assert "--config.init_from" in refusal(
        *train_command(tiny_data, tmp_path, "updn", holdout=0, epochs=4)
    )


def test_scoring_the_last_checkpoint_leaves_the_best_ones_files(run):
    (run / "predictions/tiny-val.json").write_text("the best one's")
    uvqa("eval", run, "--checkpoint=last")
    assert (run / "predictions/tiny-val.json").read_text() == "the best one's"
    assert read_json(run / "predictions/tiny-val-last.json")
    assert [entry["checkpoint"] for entry in read_json(run / "results.json")] == ["best", "last"]
    assert [entry.checkpoint for entry in read_run(run).entries.values()] == ["best"]


def test_a_read_only_run_is_scored_into_another_folder(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    access = os.access  # root may write anywhere
    monkeypatch.setattr(os, "access", lambda path, mode: path != run and access(path, mode))
    before = {path: path.stat().st_mtime_ns for path in run.rglob("*")}
    uvqa("eval", run)
    assert read_json(Path(f"{run.name}-eval/results.json")) == read_json(run / "results.json")
    assert {path: path.stat().st_mtime_ns for path in run.rglob("*")} == before


@pytest.mark.parametrize(
    "error", [OSError(5, "Input/output error"), RuntimeError("RESOURCE_EXHAUSTED")]
)
def test_a_passing_error_costs_no_checkpoint(run, command, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr("orbax.checkpoint.StandardCheckpointer.restore", fail)
    before = sorted(run.glob("checkpoints/*/*"))
    assert "Its files are intact" in refusal(*command(run, epochs=3))
    assert sorted(run.glob("checkpoints/*/*")) == before


def test_a_data_folder_cannot_be_a_url(tmp_path, tiny_source, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "URL" in refusal("prepare", "clevr", "--source", tiny_source, "--data_dir=gs://x")
    assert not list(tmp_path.iterdir())
