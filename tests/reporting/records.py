"""Run folders with made-up scores, and reading a report back."""

import csv
import functools
import json

from universal_vqa.config import as_json, load_config
from universal_vqa.files import write_json
from universal_vqa.reporting.report import write_report

MARKUP = "<b>x</b><img src=x onerror=document.title=1> ${7*7} {{7*7}} **y** [a](b) | `z`"
MATHS = r"$\frac{$ \input{x} 50% & #1 ~^_"
FORMULA = "=1+1"
PHONE, LAPTOP = {"width": 390, "height": 664}, {"width": 1280, "height": 620}  # within the browser


@functools.cache
def _config(reference):
    return json.dumps(as_json(load_config(f"configs/{reference}")))


def entry(score, dataset="vqa2", **fields):
    usual = {"split": "val", "features": "bottom_up", "metric": "accuracy", "count": 1000}
    usual |= {"by_type": {"count": score - 10}, "step": 100, "train_splits": [f"{dataset}/train"]}
    usual |= {"version": "0.2.0", "overlap": 0, "seen_images": 0}
    return usual | {"dataset": dataset, "score": score} | fields


def zero_shot_entry(score, **controls):
    usual = {"exact_match": 20, "shuffled_images": 25, "always_yes": 24, "interval": 1.5}
    usual |= {"gain_interval": 2, "captioned_images": 0, "captions_kept": False}
    return entry(score, train_splits=["captions/train"], zero_shot=usual | controls)


def record(folder, *entries, config="benchmark.py", **values):
    write_json(folder / "config.json", json.loads(_config(config)) | values)
    write_json(folder / "results.json", entries)
    return folder


def report(*runs, out):
    """The texts of its files, by name."""
    write_report(runs, out, examples=0)
    return {path.name: path.read_text("utf-8") for path in out.iterdir() if path.is_file()}


def cells(files, table="Scores"):
    """By the names of row and column, in either order."""
    lines = (line for line in csv.DictReader(files["tables.csv"].splitlines()))
    return {
        frozenset(line[side].partition(": ")[0] for side in ("row", "column")): line
        for line in lines
        if line["table"].startswith(table)
    }


def at(*names):
    return frozenset(names)
