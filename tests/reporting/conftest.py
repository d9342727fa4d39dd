import csv
import dataclasses
import functools
import shutil

import jax
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from benchmarks.random_pictures import save_backbone
from tests.helpers import train_command, uvqa
from tests.reporting.records import FORMULA, LAPTOP, MARKUP, MATHS
from universal_vqa.checkpoints.files import latest_metadata
from universal_vqa.checkpoints.manager import Checkpoints
from universal_vqa.checkpoints.metadata import Progress
from universal_vqa.config import as_json, load_config
from universal_vqa.files import write_json
from universal_vqa.layers.state import ModelDef, Weights


@pytest.fixture(scope="session")
def awkward_run(tmp_path_factory):
    """UpDn on a user's pictures, whose table holds HTML, LaTeX and a formula. Read it only."""
    folder, rng = tmp_path_factory.mktemp("awkward"), np.random.default_rng(0)
    (pictures := folder / "pictures").mkdir()
    with (pictures / "questions.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "question", "answer", "type", "split"])
        for i in range(48):
            Image.fromarray(rng.integers(256, size=(40, 60, 3), dtype="u1")).save(
                pictures / f"{i}.png"
            )
            answer, split = ["<i>yes</i>", FORMULA][i % 2], "train" if i < 36 else "val"
            table.writerow([f"{i}.png", f"What {MARKUP}?", answer, [MATHS, FORMULA][i % 2], split])
    features = ["--features=pyramid", "--from", save_backbone(folder / "resnet"), "--grids=1,2"]
    data = ["--name=shop", "--data_dir", folder / "data", *features, "--size=32"]
    uvqa("prepare", "custom", "--source", pictures / "questions.csv", *data)
    uvqa(*train_command(folder / "data", folder / "run", "updn", "shop", holdout=0))
    return folder / "run"


@pytest.fixture(scope="session")
def untrained(awkward_run, tmp_path_factory):
    """Makes a run of any model on that data, with random weights, since training would compile."""

    @functools.cache
    def make(model, levels=()):
        config = as_json(load_config(f"configs/benchmark.py:model={model},dataset=shop,small"))
        metadata, rng = latest_metadata(awkward_run), np.random.default_rng(0)
        changes = {"model": model, "settings": config["network"], "levels": levels}
        spec = dataclasses.replace(metadata.spec, **changes)
        metadata.model, metadata.config = spec, config
        model_def, folder = ModelDef(spec.create_model), tmp_path_factory.mktemp(model)
        params = {k: rng.normal(0, 0.3, v.shape).astype("f4") for k, v in model_def.params.items()}
        stats = {name: np.ones(array.shape, array.dtype) for name, array in model_def.stats.items()}
        with Checkpoints(folder, metadata) as checkpoints:
            checkpoints.save_best(jax.device_put(Weights(params, stats, {})), Progress(1))
        write_json(folder / "config.json", config)
        return folder

    return make


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no `chromium` on PATH")
    expect.set_options(timeout=180_000)
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[offline])


@pytest.fixture
def page(browser):
    with browser.new_page(viewport=LAPTOP) as page:
        yield page


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
