"""How a model learns from captions, and then from labels."""

from ml_collections import ConfigDict

from universal_vqa.config import default_workdir
from universal_vqa.defaults import zero_shot_defaults
from universal_vqa.models.interface import Values
from universal_vqa.recipes import SIZES, experiment, parse_arguments

DEMO_CAPTIONS, DEMO_QUESTIONS = "demo_captions", "demo_captions_questions"
DEMO_DATA = {"maker": "data_prep.demo:scene_captions", "scenes": 3_000}

PUBLISHED: Values = {
    "epochs": 40,
    "patience": 0,
    "batch_size": 256,
    "optimizer.name": "adam",
    "optimizer.rate": 1e-5,
    "optimizer.clip": 1.0,
    "schedule.warmup": 0.1,
    "max_answers": 90_000,
}
PUBLISHED_ENCODER: Values = {
    "tasks": ("mlm", "mqa", "itm", "swa"),
    # A 16 GB chip holds pieces of 32 examples, but not the features as well.
    "runtime.microbatches": 8,
    "runtime.features": "streaming",
}
NARROW = {"max_answers": 3_000, "word_dropout": 0.1}
SMALL: Values = NARROW | {"max_answers": 1_000, "epochs": 30, "max_tokens": 14, "finest_grid": 3}
SMALL_ENCODER: Values = {"network.dropout": 0.1, "network.spread": 0.08, "optimizer.rate": 1e-3}
DEMO: Values = NARROW | {"epochs": 16, "batch_size": 64, "max_tokens": 14}
OF_ENCODER = {"": PUBLISHED_ENCODER, "small": SMALL_ENCODER}
FINETUNE: Values = {
    "epochs": 10,
    "batch_size": 32,
    "optimizer.name": "adam",
    "optimizer.rate": 5e-5,
}


def zero_shot(arguments: str) -> ConfigDict:
    size, chosen = parse_arguments(
        arguments, SIZES, model="encoder", dataset="captions", ablation=""
    )
    config = experiment(arguments, model="encoder", dataset="captions", base=zero_shot_defaults())
    values = {"": PUBLISHED, "narrow": NARROW, "small": SMALL, "demo": DEMO}[size]
    config.update_from_flattened_dict(values)
    if chosen["model"] == "encoder":
        config.update_from_flattened_dict(OF_ENCODER.get(size, {}))
    if config.demo:
        config.dataset, config.benchmarks = DEMO_CAPTIONS, (DEMO_QUESTIONS,)
        config.demo = ConfigDict(DEMO_DATA)
    return config


def finetune(arguments: str) -> ConfigDict:
    size, _ = parse_arguments(arguments, SIZES, model="encoder", dataset="vqa2", ablation="")
    config = experiment(arguments, model="encoder", dataset="vqa2")
    config.task, config.new_head = "universal_vqa.training.answering:FineTuning", True
    config.update_from_flattened_dict({} if size else FINETUNE)
    if config.demo:
        config.dataset, config.epochs = DEMO_QUESTIONS, 1
        model = "" if config.model == "encoder" else f"model={config.model},"
        parent = f"configs/zero_shot.py:{model}demo"
        config.demo = ConfigDict(DEMO_DATA | {"parent": parent})
        config.init_from = str(default_workdir(parent))
    return config
