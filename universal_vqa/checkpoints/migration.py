"""Checkpoints of format version 1, read as if they were current. Their files never change."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.config import flatten
from universal_vqa.data.catalog import open_dataset, prepared_names
from universal_vqa.data.learned import Learned, picture_digests
from universal_vqa.data.table import load_table
from universal_vqa.errors import UserError
from universal_vqa.text.tokenizer import WORDS

TASKS = {
    "universal_vqa.training.answering:Answering": "answering",
    "universal_vqa.training.answering:FineTuning": "fine_tuning",
    "universal_vqa.training.zero_shot:ZeroShot": "zero_shot",
    "universal_vqa.training.detection:Detection": "detection",
    "universal_vqa.training.rewriting:RewriterTraining": "rewriting",
}
PUBLISHED_WIDTHS = {"word_width": 300, "width": 768, "image_width": 900}
# From an array's name today to its name then.
ARRAY_NAMES = {
    r"question\.words\.": "words.",
    r"question\.rnn\.": "question.",
    r":projection\.": ":projection.linear.",
    r"early_fusion\.regions": "projection.norms.0",
    r"early_fusion\.question": "projection.norms.1",
    r"late_fusion\.regions": "bimodal_norm",
    r"late_fusion\.question": "question_norm",
    r"write\.join": "write",
    r"(radius|angle)_std": r"\1_spread",
    "feature_projection": "look",
    "feature_norm": "look_norm",
    "position_projection": "place",
    "position_norm": "place_norm",
    r"^opt_state:.*:(mu|nu|trace):": r"0:0:\1:",
    "^opt_state:update:0:count": "0:0:count",
    r"^opt_state:.*:count$": "1:step",
    "^counters:learning_rate": "1:rate",
    "^counters:metrics": "1:tallies",
    "^counters:": "1:",
}


def array_name(name: str) -> str:
    for pattern, replacement in ARRAY_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def upgrade_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """A `config.json` of any version, with today's keys."""
    if "size" in config:
        return dict(config)
    new = {key: value for key, value in config.items() if key not in ("reader", "generator")}
    new["task"] = TASKS.get(config["task"], config["task"])
    new["network"] = _settings(config.get("network", {}))
    new["optimizer"] = config["optimizer"] | {"options": {}}
    new["schedule"] = config["schedule"] | {"epochs": config["epochs"], "hold": 0.0}
    new["demo"] = demo = dict(config["demo"])
    if maker := demo.pop("maker", ""):
        demo["data"] = maker.partition(":")[2]
    if config.get("annotations", "").startswith("data_prep."):
        new["annotations"] = ""
    # The arguments were not recorded. Null is a size that cannot be told.
    is_published = not new["network"].items().isdisjoint(PUBLISHED_WIDTHS.items())
    new["size"] = "demo" if demo or config.get("generator") else "" if is_published else None
    if "model" in config:
        new |= {"ablation": None, "dataset_kind": "", "without": "", "sort_regions": False}
        new["curriculum"] = 0.0
    return new | {"epoch_share": 1.0, "minutes": 0.0}


def upgrade_metadata(card: Mapping[str, Any]) -> dict[str, Any]:
    config, data = upgrade_config(card["config"]), dict(card["data"])
    new = {
        key: card[key] for key in ("data_dir", "train_splits", "seen", "zero_shot") if key in card
    }
    requested = flatten(config) | {"schedule.epochs": 0}
    new |= {"format": 1, "version": "0.1.0", "config": config, "requested": requested}
    if "t5" in card:
        rewriter = {"settings": card["t5"], "tokenizer": card["tokenizer"]}
        return new | {"rewriter": rewriter, "fingerprints": data}
    if "backbone" in card:
        data["the choice of pictures"] = data.pop("its pictures")
        detector = {key: card[key] for key in ("backbone", "classes", "classes_seen")}
        return new | {"detector": detector | {"settings": config["network"]}, "fingerprints": data}

    # With `init_from`, the config could claim other settings than those that ran.
    model = card["answerer"] | {"settings": _settings(card["answerer"]["settings"])}
    config |= {"network": model["settings"], "spatial_code": model["spatial_code"]}
    config["features"] = model["extractor"]["kind"]
    if "zero_shot" in card and not config["benchmarks"]:  # it took whatever was prepared
        own = config["dataset"].split("+")
        scored = card["zero_shot"]["left_out"]
        config["benchmarks"] = [title for title in scored if title.partition("/")[0] not in own]
    fingerprints = dict(zip(card["train_splits"], card["seen"], strict=True))
    fingerprints["the choice of questions"] = data["its features"].rpartition(" ")[2]
    return new | {
        "model": model | {"softmax": config["loss"] == "softmax"},
        "fingerprints": fingerprints,
        "holds_out_by_name": True,
        "feature_checksums": data.get("its imported features", {}),
    }


def work_out_learned(metadata: RunMetadata, root: Path) -> Learned:
    """From those of the run's training splits that are still prepared, here or where they were."""
    learned, unknown = Learned(), set(metadata.seen)
    captioned = metadata.zero_shot.images if metadata.zero_shot else {}
    for collection, images in captioned.items():
        learned.add_pictures(collection, picture_digests(collection, images))
    roots = dict.fromkeys([root, Path(metadata.data_dir)])
    for place in [(folder, name) for folder in roots for name in prepared_names(folder)]:
        with contextlib.suppress(UserError):  # a damaged dataset tells nothing
            dataset = open_dataset(*place)
            # Some captions were left out, and only a zero-shot run's own record says which.
            if dataset.kind == "captions" and not captioned:
                continue
            taken = set(captioned.get(dataset.collection, ()))
            for split in dataset.splits:
                if marks := unknown.intersection(dataset.marks(split)):
                    column = load_table(dataset, split, WORDS).images
                    chosen = np.array([not captioned or name in taken for name in column.names])
                    learned.add(dataset, split, chosen[column.codes])
                    unknown -= marks
    learned.complete = not unknown
    return learned


def _settings(network: Mapping[str, Any]) -> dict[str, Any]:
    return {"init_std" if key == "spread" else key: value for key, value in network.items()}
