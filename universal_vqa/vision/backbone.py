"""Pretrained ResNets, in the layout that their makers publish on Hugging Face."""

import re
from typing import NamedTuple

import numpy as np

from universal_vqa.hub import HubModel
from universal_vqa.vision.resnet import ResNet, ResNetSettings

RESNET_50 = "microsoft/resnet-50"
NORM_EPSILON = 1e-5
# Where a convolution and its norm are in the file, and in `ResNet`.
PLACES = {
    r"embedder\.embedder": "stem",
    r"encoder\.(stages\.\d+)\.layers(\.\d+)\.layer(\.\d+)": r"\1\2.layers\3",
    r"encoder\.(stages\.\d+)\.layers(\.\d+)\.shortcut": r"\1\2.shortcut",
}


class Backbone(NamedTuple):
    origin: str  # finds it again from any working directory
    settings: ResNetSettings
    arrays: dict[str, np.ndarray]  # by their paths in `ResNet`


def read_backbone(name: str) -> Backbone:
    """`name` is a folder, or else a model on Hugging Face."""
    hub_model = HubModel(name, RESNET_50)
    settings = _settings(hub_model)
    try:
        arrays = _translate(hub_model.arrays())
    except KeyError as error:
        raise hub_model.error(f"{hub_model.origin} is no ResNet: it lacks {error}.") from error
    hub_model.check_fit(arrays, lambda: ResNet(settings))
    return Backbone(hub_model.origin, settings, arrays)


def _settings(hub_model: HubModel) -> ResNetSettings:
    config = hub_model.config()
    try:
        variant = config.get("downsample_in_first_stage") or config.get("downsample_in_bottleneck")
        if config["model_type"] == "resnet" and config["hidden_act"] == "relu" and not variant:
            sizes = tuple(config["depths"]), tuple(config["hidden_sizes"]), config["embedding_size"]
            return ResNetSettings(*sizes, bottleneck=config["layer_type"] == "bottleneck")
    except KeyError, TypeError, AttributeError:
        pass
    raise hub_model.error(
        f"The config.json of {hub_model.origin} does not describe a plain ResNet."
    )


def _translate(stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    arrays = {}
    for key, kernel in stored.items():
        for pattern, place in PLACES.items():
            if match := re.fullmatch(rf"(?:resnet\.)?{pattern}\.convolution\.weight", key):
                gain, bias, mean, variance = (
                    stored[key.replace("convolution.weight", f"normalization.{part}")].astype("f4")
                    for part in ("weight", "bias", "running_mean", "running_var")
                )
                ours, scale = match.expand(place), gain / np.sqrt(variance + NORM_EPSILON)
                arrays[f"{ours}.kernel"] = np.ascontiguousarray(kernel.transpose(2, 3, 1, 0), "f4")
                arrays[f"{ours}.scale"], arrays[f"{ours}.shift"] = scale, bias - mean * scale
    return arrays
