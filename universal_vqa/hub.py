"""Published models: by their name on Hugging Face, or in a folder with the same files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors.numpy
from flax import nnx

from universal_vqa.errors import UserError
from universal_vqa.files import read_json
from universal_vqa.layers.state import split

WEIGHTS = "model.safetensors"


class HubModel:
    def __init__(self, name: str, example: str):
        folder = Path(name).expanduser()
        self.origin = str(folder.resolve()) if folder.is_dir() else name  # holds from anywhere
        self._example = example

    def error(self, problem: str) -> UserError:
        return UserError(
            f"{problem} Give a model like {self._example}, or a folder with its config.json and "
            f"{WEIGHTS}."
        )

    def config(self) -> Any:
        return read_json(self._fetch("config.json"))

    def arrays(self) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for file in self._weight_files():
            try:
                arrays |= safetensors.numpy.load_file(file)
            except (safetensors.SafetensorError, TypeError) as error:
                raise self.error(f"{file} is damaged ({error}).") from error
        return arrays

    def check_fit(self, arrays: Mapping[str, Any], create: Callable[[], nnx.Module]) -> None:
        """`arrays` are by their paths in the model."""
        params, stats = split(nnx.eval_shape(create))
        shapes = {path: array.shape for path, array in (params | stats).items()}
        if shapes != {path: array.shape for path, array in arrays.items()}:
            raise self.error(f"{self.origin} does not hold the layers that its config.json lists.")

    def _weight_files(self) -> list[Path]:
        try:
            return [self._fetch(WEIGHTS)]
        except UserError as absent:
            try:  # large models come in shards
                index = read_json(self._fetch(f"{WEIGHTS}.index.json"))
            except UserError:
                raise absent from None
        return [self._fetch(file) for file in sorted(set(index["weight_map"].values()))]

    def _fetch(self, file: str) -> Path:
        if Path(self.origin).is_absolute():
            if not (path := Path(self.origin, file)).is_file():
                raise self.error(f"{path} does not exist.")
            return path
        try:
            return Path(huggingface_hub.hf_hub_download(self.origin, file))
        except Exception as error:  # its HTTP library's errors pass through, and that varies
            cause = str(error).partition("\n")[0]
            raise self.error(
                f"{self.origin} is not a folder, and Hugging Face gave no {file} ({cause})."
            ) from error
