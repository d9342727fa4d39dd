"""What the files of published transformers have in common, in the layout of Hugging Face."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
from flax import nnx
from tokenizers import Tokenizer

from universal_vqa.files import read_json
from universal_vqa.hub import HubModel
from universal_vqa.layers.pretrained import ACTIVATIONS
from universal_vqa.layers.state import Arrays
from universal_vqa.vision.vit import VitSettings

# The last steps from an array's name in a file to its path here.
COMMON_RENAMINGS = {
    r"patch_embedding": "embed",
    r"position_embeddings?(\.weight)?": "positions",
    r"self_attn": "attention",
    r"layer_norm1": "attention_norm",
    r"layer_norm2": "feed_forward_norm",
    r"post_layernorm": "norm",
    r"mlp\.fc1": "feed_forward.expand",
    r"mlp\.fc2": "feed_forward.contract",
    r"norm\.weight": "norm.scale",
    r"weight$": "kernel",
}

_fetched: dict[tuple[str, str], Path] = {}


class TransformerFiles(HubModel):
    """Arrays are read one at a time, so that the file is never whole in memory."""

    renamings: ClassVar[Mapping[str, str]]  # applied in turn to an array's name
    unused: ClassVar[tuple[str, ...]] = ("position_ids",)  # endings of the names that result

    @functools.cached_property
    def digest(self) -> str:
        """Of all its weights."""
        return _digest(tuple((file, file.stat().st_mtime_ns) for file in self._weight_files()))

    def tokenizer(self) -> Tokenizer:
        file = self._fetch("tokenizer.json")
        try:
            return Tokenizer.from_file(str(file))
        except Exception as error:  # tokenizers raises plain ones
            raise self.error(f"{file} is damaged ({error}).") from error

    @contextlib.contextmanager
    def _reading_settings(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, ValueError) as error:
            raise self.error(f"A setting of {self.origin} is missing or wrong: {error}.") from None

    def _stack(self, config: Any) -> dict[str, Any]:
        """The fields of `StackSettings`."""
        if config["hidden_act"] not in ACTIVATIONS:
            raise self.error(f"{self.origin} has an unknown activation, {config['hidden_act']}.")
        return {
            "width": config["hidden_size"],
            "heads": config["num_attention_heads"],
            "hidden": config["intermediate_size"],
            "layers": config["num_hidden_layers"],
            "activation": config["hidden_act"],
            "epsilon": config["layer_norm_eps"],
        }

    def _vit(self, config: Any, class_token: bool) -> VitSettings:
        processor = read_json(self._fetch("preprocessor_config.json"))
        return VitSettings(
            **self._stack(config),
            size=config["image_size"],
            patch=config["patch_size"],
            class_token=class_token,
            mean=tuple(processor["image_mean"]),
            deviation=tuple(processor["image_std"]),
            resample=processor["resample"],
        )

    def _fetch(self, file: str) -> Path:
        """A command opens a model three times, and asks Hugging Face only the first."""
        known = _fetched.get((self.origin, file))
        _fetched[self.origin, file] = known if known and known.exists() else super()._fetch(file)
        return _fetched[self.origin, file]

    def _read(
        self, prefix: str, create: Callable[[], nnx.Module], dtype: str, rounded: tuple[str, ...]
    ) -> Arrays:
        """Kernels whose paths begin with one of `rounded` take that type."""
        arrays = {}
        for name, stored in self._stored(prefix):
            for path, array in self._converted(name, stored):
                is_rounded = path.startswith(rounded) and path.endswith("kernel")
                arrays[path] = _placed(array, dtype if is_rounded else "float32")
        self.check_fit(arrays := self._completed(arrays, dtype), create)
        return arrays

    def _stored(self, prefix: str) -> Iterator[tuple[str, np.ndarray]]:
        for file in self._weight_files():
            try:
                with safetensors.safe_open(file, "numpy") as opened:
                    keys = [key for key in opened.keys() if key.startswith(prefix)]  # noqa: SIM118
                for key in keys:
                    if not (path := self._path(key)).endswith(self.unused):
                        with safetensors.safe_open(file, "numpy") as opened:
                            yield path, opened.get_tensor(key)
            except (safetensors.SafetensorError, TypeError) as error:
                raise self.error(f"{file} is damaged ({error}).") from error

    def _path(self, key: str) -> str:
        for pattern, replacement in self.renamings.items():
            key = re.sub(pattern, replacement, key)
        return key

    def _converted(self, path: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        if ".qkv." in path:
            for name, part in zip(("query", "key", "value"), np.split(array, 3), strict=True):
                yield path.replace("qkv", name), part.T
        elif path.endswith("embed.kernel"):
            yield path, array.transpose(2, 3, 1, 0).reshape(-1, len(array))
        else:
            yield path, array.T if path.endswith("kernel") else array.squeeze()

    def _completed(self, arrays: Arrays, dtype: str) -> Arrays:
        """With those that the file leaves out."""
        return arrays


@functools.cache
def _digest(files: tuple[tuple[Path, int], ...]) -> str:
    """Of files with their times of change. It takes a second, and a command needs it often."""
    digest = hashlib.sha256()
    for file, _ in files:
        with file.open("rb") as opened:
            hashlib.file_digest(opened, lambda: digest)
    return digest.hexdigest()[:16]


def _placed(array: np.ndarray, dtype: str) -> jax.Array:
    if array.ndim == 2 and not array.flags.c_contiguous:  # XLA transposes five times as fast
        return _transposed(array.T, dtype).block_until_ready()
    return jax.device_put(array.astype(dtype, "C", copy=False))


@functools.partial(jax.jit, static_argnames="dtype")
def _transposed(array: np.ndarray, dtype: str) -> jax.Array:
    return jnp.transpose(array).astype(dtype)
