"""The notebooks in colab/, run by a real kernel with other values in their parameters."""

import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from PIL import Image

from tests.helpers import TINY

COLAB = Path(__file__).parent.parent / "colab"
SETTINGS = [f"--config.{key}={value}" for key, value in TINY.items()]


def execute(name, folder, **values):
    """What it printed, and the other things that it showed."""
    notebook = nbformat.read(COLAB / f"{name}.ipynb", 4)
    (cell,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    for key, value in ({"ON_COLAB": False, "FOLDER": str(folder)} | values).items():
        assert f"{key} = " in cell.source
        cell.source += f"\n{key} = {value!r}"
    NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    return printed, [output.data for output in outputs if "data" in output]


def test_train_ramen_then_look_inside(tiny_source, tmp_path):
    values = {"CLEVR": str(tiny_source), "CONFIG": "configs/ramen_clevr.py:narrow"}
    printed, _ = execute("train_ramen", tmp_path, SETTINGS=SETTINGS, **values)
    results = tmp_path / "runs/ramen/results.json"
    (trained,) = json.loads(results.read_text())
    assert "epoch 2" in printed and f"{trained['score']:.2f}" in printed

    results.unlink()
    printed, (drawing, report) = execute("look_inside", tmp_path)
    assert json.loads(results.read_text()) == [trained] and "'bimodal': (1, " in printed
    assert "image/png" in drawing and f"{trained['score']:.2f}" in report["text/html"]


def test_learn_from_captions(pipeline, tmp_path):
    rows = ["image,caption"]
    for number in range(24):
        colour = ["red", "blue"][number % 2]
        Image.new("RGB", (40 + number, 40), colour).save(tmp_path / f"{number}.png")
        rows.append(f"{number}.png,A {colour} chair stands next to a table.")
    (tmp_path / "captions.csv").write_text("\n".join(rows))
    small = [f"--from={Path(__file__).parent / 'fixtures/tiny_siglip'}", "--grids=1,2"]
    values = {
        "CAPTIONS": "captions.csv",
        "PICTURE": "0.png",
        "PREPARATION": [*small, "--workers=1"],
    }
    settings = ["--config.epochs=1", "--config.batch_size=8"]
    printed, shown = execute("learn_from_captions", tmp_path, SETTINGS=settings, **values)
    (result,) = json.loads((tmp_path / "runs/shop/results.json").read_text())
    assert (result["features"], result["model"]) == ("siglip", "matcher")
    assert "zero_shot" in result and "What color is the chair? " in printed
    assert len([data for data in shown if "image/png" in data]) == 2


@pytest.mark.parametrize("name", ["train_ramen", "learn_from_captions", "look_inside"])
def test_it_holds_no_output(name):
    notebook = nbformat.read(COLAB / f"{name}.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
