"""How each model is sized and trained: as published, and narrowed for a CPU."""

import dataclasses

from ml_collections import ConfigDict

from universal_vqa.defaults import answering_defaults
from universal_vqa.errors import UserError, choose
from universal_vqa.models import model_class

# Narrow models sit on plateaus before they improve, so they never stop early.
NARROW = {
    "epochs": 22,
    "loss": "softmax",
    "batch_size": 128,
    "patience": 0,
    "optimizer.rate": 1e-2,
    "optimizer.clip": 5.0,
    "schedule.warmup": 0.03,
    "schedule.cosine": True,
}
# For a few thousand pictures. A slice of so few would choose a checkpoint by chance, so nothing is
# held out, and the last one counts.
SMALL = {"epochs": 6, "batch_size": 32, "holdout": 0.0}
DEMO = {"epochs": 5}
DEMO_DATA = {"maker": "data_prep.demo:scene_questions", "scenes": 17_000}
SIZES = ("narrow", "small", "demo")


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


def experiment(
    arguments: str, *, model: str, dataset: str, base: ConfigDict | None = None
) -> ConfigDict:
    """One cell of the comparison. `arguments` can choose another, a size and an ablation."""
    size, chosen = parse_arguments(arguments, SIZES, model=model, dataset=dataset, ablation="")
    model, dataset, ablation = chosen["model"], chosen["dataset"], chosen["ablation"]
    config = base or answering_defaults()
    config.model, config.dataset = model, dataset
    config.network = ConfigDict(dataclasses.asdict(model_class(model).Settings()))
    recipe = model_class(model).recipe
    layers = {
        "": [recipe.published, recipe.by_dataset.get(dataset, {})],
        "narrow": [NARROW, recipe.narrow],
        "small": [NARROW, recipe.narrow, SMALL],
        "demo": [NARROW, recipe.narrow, DEMO, recipe.demo],
    }[size]
    if ablation:
        layers.append(choose(recipe.ablations, ablation, f"ablation of {model} named"))
    if (size, dataset) == ("demo", "demo"):
        config.demo = ConfigDict(DEMO_DATA)
    config.lock()
    for values in layers:
        config.update_from_flattened_dict(values)
    return config
