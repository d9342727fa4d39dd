"""Pretrained ResNets, in the layout that their makers publish on Hugging Face."""

import re
from pathlib import Path
from typing import NamedTuple

import huggingface_hub
import numpy as np
import safetensors.numpy
from flax import nnx

from universal_vqa.errors import UserError
from universal_vqa.files import read_json
from universal_vqa.vision.resnet import ResNet, ResNetSettings

RESNET_50 = "microsoft/resnet-50"
NORM_EPSILON = 1e-5
EXPECTED = f"Give a model like {RESNET_50}, or a folder with its config.json and model.safetensors."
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
    if (folder := Path(name).expanduser()).is_dir():
        name = str(folder.resolve())
    settings = _settings(name)
    file = _fetch(name, "model.safetensors")
    try:
        arrays = _translate(safetensors.numpy.load_file(file))
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise UserError(f"{file} is damaged or is no ResNet ({error}). {EXPECTED}") from error
    wanted = nnx.to_flat_state(nnx.state(nnx.eval_shape(lambda: ResNet(settings))))
    shapes = {".".join(map(str, path)): leaf.get_value().shape for path, leaf in wanted}
    if shapes != {path: array.shape for path, array in arrays.items()}:
        raise UserError(f"{file} does not hold the layers that its config.json lists. {EXPECTED}")
    return Backbone(name, settings, arrays)


def _fetch(name: str, file: str) -> Path:
    if Path(name).is_absolute():
        if not (path := Path(name, file)).is_file():
            raise UserError(f"{path} does not exist. {EXPECTED}")
        return path
    try:
        return Path(huggingface_hub.hf_hub_download(name, file))
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"{name} is not a folder, and Hugging Face gave no {file} ({cause}). {EXPECTED}"
        ) from error


def _settings(name: str) -> ResNetSettings:
    config = read_json(_fetch(name, "config.json"))
    try:
        variant = config.get("downsample_in_first_stage") or config.get("downsample_in_bottleneck")
        if config["model_type"] == "resnet" and config["hidden_act"] == "relu" and not variant:
            sizes = tuple(config["depths"]), tuple(config["hidden_sizes"]), config["embedding_size"]
            return ResNetSettings(*sizes, bottleneck=config["layer_type"] == "bottleneck")
    except (KeyError, TypeError, AttributeError):
        pass
    raise UserError(f"The config.json of {name} does not describe a plain ResNet. {EXPECTED}")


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
