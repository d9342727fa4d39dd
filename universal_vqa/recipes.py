"""How each model is sized and trained: as published, and narrowed for a CPU."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from universal_vqa.defaults import answering_defaults
from universal_vqa.errors import UserError
from universal_vqa.models import model_class

Values = dict[str, Any]  # by dotted key

PUBLISHED: dict[str, Values] = {
    "ramen": {
        "optimizer.rate": 5e-4,
        "optimizer.clip": 50.0,
        "schedule.first_epochs": (0.5, 1.0, 1.5, 2.0),
        "schedule.step_from": 11,
    },
}
PUBLISHED_BY_DATASET: dict[tuple[str, str], Values] = {
    ("ramen", "vqa1"): {"network.question_dropout": 0.5},
    ("ramen", "vqa2"): {"network.question_dropout": 0.5},
    ("ramen", "vqacp2"): {"network.question_dropout": 0.5},
}

# Table 5 of "Answer Them All!".
ABLATIONS: dict[str, Values] = {
    "no_early_fusion": {"network.early_fusion": False},
    "no_late_fusion": {"network.late_fusion": False},
    "mean_pooling": {"network.mean_pooling": True},
}

# Narrow models sit on plateaus before they improve, so they never stop early.
NARROW_TRAINING: Values = {
    "epochs": 20,
    "batch_size": 128,
    "patience": 0,
    "optimizer.rate": 1e-2,
    "schedule.warmup": 0.03,
    "schedule.cosine": True,
}
NARROW: dict[str, Values] = {
    "ramen": {
        "network.word_width": 32,
        "network.question_width": 48,
        "network.projection_width": 64,
        "network.aggregator_width": 48,
        "network.classifier_width": 128,
        "network.classifier_dropout": 0.0,
        "optimizer.clip": 5.0,
    },
}

DEMO: Values = {"epochs": 4}
DEMO_DATA = {"maker": "data_prep.demo:scene_questions", "scenes": 20_000}
SIZES = ("narrow", "demo")


def parse_arguments(
    arguments: str, sizes: tuple[str, ...], **defaults: str
) -> tuple[str, dict[str, str]]:
    """Splits "model=ban,demo" into a size, which can be empty, and the named values."""
    size, named = "", {}
    for argument in filter(None, arguments.split(",")):
        key, has_value, value = argument.partition("=")
        if has_value and key in defaults:
            named[key] = value
        elif argument in sizes and not size:
            size = argument
        else:
            raise UserError(
                f"This config does not take {argument!r}. It takes one of {', '.join(sizes)}, "
                f"and {', '.join(f'{key}=NAME' for key in defaults)}."
            )
    if size == "demo":
        defaults["dataset"] = "demo"
    return size, defaults | named


def experiment(arguments: str, *, model: str, dataset: str) -> ConfigDict:
    """One cell of the comparison. `arguments` can choose another, a size and an ablation."""
    size, chosen = parse_arguments(arguments, SIZES, model=model, dataset=dataset, ablation="")
    model, dataset, ablation = chosen["model"], chosen["dataset"], chosen["ablation"]
    config = answering_defaults()
    config.model, config.dataset = model, dataset
    config.network = ConfigDict(dataclasses.asdict(model_class(model).Settings()))
    if size:
        values = NARROW_TRAINING | NARROW[model] | (DEMO if size == "demo" else {})
    else:
        values = PUBLISHED[model] | PUBLISHED_BY_DATASET.get((model, dataset), {})
    if ablation and (model != "ramen" or ablation not in ABLATIONS):
        raise UserError(f"The ablations are of ramen alone: {', '.join(ABLATIONS)}.")
    if (size, dataset) == ("demo", "demo"):
        config.demo = ConfigDict(DEMO_DATA)
    config.lock().update_from_flattened_dict(values | ABLATIONS.get(ablation, {}))
    return config
