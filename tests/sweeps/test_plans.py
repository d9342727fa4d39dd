"""What `uvqa sweep --list` would run, on datasets that are only their cards."""

import collections
import dataclasses
import shlex

import pytest

from tests.helpers import refusal, uvqa
from universal_vqa.config import load_config
from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.feature_store import Extractor, writing_store
from universal_vqa.data.provenance import Provenance
from universal_vqa.data.table import ColumnBuilder
from universal_vqa.sweeps import tables

MODELS = ["updn", "qcg", "ban", "mac", "rn", "ramen"]


@pytest.fixture
def prepared(tiny_data, tmp_path):
    def add(name, collection, *kinds, kind="", grids=(1, 3, 5, 7)):
        card = {"name": name, "kind": kind or name, "collection": collection, "root": tmp_path}
        card["splits"] = {"train": 50_000, "val": 100}
        dataset = dataclasses.replace(open_dataset(tiny_data, "tiny"), **card)
        dataset.save()
        for each in kinds:
            extractor = Extractor(each, 8, {"grids": list(grids)} if "pyramid" in each else {})
            with writing_store(dataset.feature_folder(each), extractor):
                pass

    return add


@pytest.fixture
def listed(tmp_path, capsys):
    """Each line, with the config that its first command would load; and the notes."""

    def run(table, *flags):
        uvqa("sweep", table, "--list", "--seeds=1", "--out=out", f"--data_dir={tmp_path}", *flags)
        printed, notes = capsys.readouterr()
        runs = []
        for words in map(shlex.split, printed.splitlines()):
            changes = [word for word in words if word.startswith("--config.")]
            runs.append((load_config(words[2].removeprefix("--config="), changes), words))
        folders = [word for _, words in runs for word in words if word.startswith("--workdir")]
        assert len(set(folders)) == len(runs)
        return [config for config, _ in runs], printed, notes

    return run


def test_the_comparison_is_every_model_on_every_dataset(prepared, listed):
    prepared("vqa2", "coco", "pyramid", "bottom_up")
    prepared("captions", "coco")
    prepared("clevr", "scenes", "scene")
    prepared("clevr_humans", "scenes")
    prepared("gqa", "genome")
    prepared("demo", "generated", "scene", kind="clevr")
    configs, printed, notes = listed("comparison", "--seeds=2")
    assert [(c.seed, c.dataset, c.features, c.model) for c in configs] == [
        (seed, *data, model)
        for seed in (0, 1)
        for data in [("clevr", "scene"), ("vqa2", "bottom_up")]
        for model in MODELS
    ]
    assert printed.count("&& uvqa eval") == printed.count("--dataset=clevr_humans") == 12
    assert (configs[-1].train_splits, configs[-1].eval_splits) == (("train",), ("val",))
    assert "gqa has no features" in notes and "captions holds captions" in notes

    configs, _, notes = listed("comparison:narrow", "--features=pyramid", "--models=ban,rn")
    assert [(c.dataset, c.model, c.size) for c in configs] == [
        ("vqa2", "ban", "narrow"),
        ("vqa2", "rn", "narrow"),
    ]
    assert "clevr has no features of the kind pyramid" in notes

    configs, *_ = listed("comparison", "--datasets=clevr", "--config.network.glimpses", "3")
    assert [c.network.get("glimpses") for c in configs] == [None, None, 3, None, None, None]


def test_ramens_ablations_all_differ(prepared, listed):
    prepared("clevr", "scenes", "scene")
    prepared("tdiuc", "coco", "bottom_up")
    configs, *_ = listed("ramen")
    assert {c.dataset for c in configs} == {"clevr"} and len({str(c.network) for c in configs}) == 4


def test_clevrs_findings_are_one_sweep(prepared, listed):
    prepared("clevr", "scenes", "scene")
    prepared("cogent", "palettes", "scene")
    prepared("vqa2", "coco", "bottom_up")
    configs, *_ = listed("clevr:narrow", "--config.epoch_share=0.1")
    assert [(c.dataset, c.ablation or c.model) for c in configs] == [
        *(("clevr", name) for name in (*MODELS, *tables.ABLATIONS)),
        ("cogent", "mac"),
        ("cogent", "ramen"),
    ]
    assert {c.epoch_share for c in configs} == {0.1}


def test_the_second_papers_tables(prepared, listed, monkeypatch):
    prepared("captions", "coco", "pyramid", "bottom_up", grids=(1, 3, 5, 7, 9))
    for name in ("vqa2", "vqacp2", "tdiuc"):
        prepared(name, "coco")
    prepared("gqa", "genome", "pyramid", grids=(1, 3, 5, 7, 9))

    configs, *_ = listed("zero_shot", "--config.samples=500")
    assert [(c.model, c.features, c.benchmarks, c.samples) for c in configs if not c.init_from] == [
        ("updn", "pyramid", ("gqa", "vqa2"), 500),
        ("updn", "bottom_up", ("vqa2",), 500),
        ("updn", "bottom_up", ("vqacp2",), 500),
        ("updn", "pyramid", ("vqacp2",), 500),
        ("encoder", "pyramid", ("gqa", "vqa2"), 500),
        ("encoder", "pyramid", ("vqacp2",), 500),
    ]
    assert [(c.dataset, c.init_from) for c in configs if c.init_from] == [
        (name, f"out/runs/{model}-captions-pyramid-seed0")
        for model in ("updn", "encoder")
        for name in ("gqa", "vqa2")
    ]

    def column(table, key):
        return [
            config[key]
            for config in listed(table, "--models=encoder", "--datasets=captions,gqa,vqa2")[0]
        ]

    assert column("levels", "levels") == [(1, 3, 5, 7, 9)[:n] for n in (1, 2, 3, 4, 5)]
    assert column("samples", "samples") == [1_000, 10_000, 0]
    assert set(column("tasks", "levels")) == {(1, 3, 5, 7)}
    used = collections.Counter(task for tasks in column("tasks", "tasks") for task in tasks)
    assert used == {"swa": 6, "mlm": 4, "mqa": 3, "itm": 2}

    (methods := ColumnBuilder()).add(["template", "back_translation", "qasrl"])
    monkeypatch.setattr(
        tables, "load_provenance", lambda *_: Provenance(methods.build(), None, None)
    )
    expected = [("template",), ("template", "back_translation"), ("qasrl",), ()]
    assert column("sources", "sources") == expected


def test_levels_that_were_not_extracted_are_named(prepared, listed):
    prepared("captions", "coco", "pooled_pyramid")
    configs, _, notes = listed("levels", "--models=updn")
    assert len(configs) == 4 and "without grid 9" in notes


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["table2"], "Choose from: comparison, ramen"),
        (["ramen:tiny"], "no size 'tiny'"),
        (["ramen"], "try `uvqa sweep ramen:demo`"),
        (["tasks", "--seeds=0"], "between 1 and"),
        (["tasks", "--models=bert"], "no model 'bert'"),
        (["tasks", "--datasets=shop"], "No dataset 'shop'"),
        (["tasks", "--features=patches"], "no kind of features"),
        (["tasks", "--config.seed=4"], "takes --seeds"),
        (["tasks", "--config.tasks=swa"], "sets tasks for each run"),
        (["tasks", "--config.epoch=4"], "Did you mean --config.epochs"),
        (["tasks", "--config.epochs=few"], "takes a value like"),
        (["tasks", "--fast"], "Unknown argument"),
    ],
)
def test_mistakes_are_refused_before_any_run(prepared, tmp_path, arguments, said):
    prepared("captions", "coco", "pyramid")
    assert said in refusal("sweep", *arguments, "--out", tmp_path / "out", "--data_dir", tmp_path)
    assert not (tmp_path / "out").exists()
