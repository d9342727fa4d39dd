"""Photograph-sized JPEG files and ResNets with random weights, which need no download."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image


def write_pictures(folder: Path, count: int) -> Path:
    """As large as COCO's, in pixels and in bytes. Returns a table that asks about each."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["image,question,answer,split"]
    for index in range(count):
        coarse = np.random.default_rng(index).integers(256, size=(120, 160, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize((640, 480)).save(folder / f"{index}.jpg", quality=85)
        rows.append(f"{index}.jpg,What is in the picture?,thing {index % 10},train")
    (folder / "questions.csv").write_text("\n".join(rows))
    return folder / "questions.csv"


def save_backbone(
    folder: Path,
    depths: Sequence[int] = (1, 1),
    widths: Sequence[int] = (16, 24),
    stem: int = 12,
    bottleneck: bool = False,
    seed: int = 0,
) -> Path:
    """In the layout of Hugging Face, and by default tiny."""
    rng, arrays = np.random.default_rng(seed), {}

    def add(name: str, side: int, inputs: int, outputs: int) -> None:
        kernel = rng.normal(0, (side * side * inputs) ** -0.5, (outputs, inputs, side, side))
        arrays[f"resnet.{name}.convolution.weight"] = kernel.astype("f4")
        for part, mean in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            values = rng.normal(mean, 0.05, outputs)
            arrays[f"resnet.{name}.normalization.{part}"] = values.astype("f4")

    add("embedder.embedder", 7, 3, inputs := stem)
    for stage, (depth, width) in enumerate(zip(depths, widths, strict=True)):
        for block in range(depth):
            name, inner = f"encoder.stages.{stage}.layers.{block}", width // 4
            plain = [(3, inputs, width), (3, width, width)]
            narrow = [(1, inputs, inner), (3, inner, inner), (1, inner, width)]
            for index, layer in enumerate(narrow if bottleneck else plain):
                add(f"{name}.layer.{index}", *layer)
            if inputs != width:
                add(f"{name}.shortcut", 1, inputs, width)
            inputs = width
    config = {
        "model_type": "resnet",
        "hidden_act": "relu",
        "layer_type": "bottleneck" if bottleneck else "basic",
        "depths": depths,
        "hidden_sizes": widths,
        "embedding_size": stem,
    }
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    return folder


def save_resnet_50(folder: Path) -> Path:
    return save_backbone(folder, (3, 4, 6, 3), (256, 512, 1024, 2048), 64, bottleneck=True)
