"""A published BLIP for question answering, in the layout of Hugging Face."""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
from flax import nnx
from tokenizers import Tokenizer

from universal_vqa.data.feature_store import Extractor
from universal_vqa.files import read_json
from universal_vqa.hub import HubModel
from universal_vqa.layers.pretrained import ACTIVATIONS
from universal_vqa.layers.state import Arrays
from universal_vqa.models.blip import Blip, BlipSettings
from universal_vqa.vision.vit import Vit, VitSettings

BLIP_VQA = "Salesforce/blip-vqa-base"
ARCHITECTURE = "BlipForQuestionAnswering"

# Applied in turn, these take an array's name in the file to its path in `Vit` or in `Blip`.
RENAMINGS = {
    r"^vision_model\.(encoder\.|embeddings\.)?": "",
    r"^text_(encoder|decoder)\.(bert\.)?(encoder|embeddings)\.": r"\1.",
    r"^text_decoder\.cls\.predictions\.(decoder\.)?(?=weight|bias)": "output.",
    r"^text_decoder\.cls\.predictions\.transform(\.dense)?": "transform",
    r"\blayer\.": "layers.",
    r"class_embedding": "class_token",
    r"patch_embedding": "embed",
    r"position_embedding(s\.weight)?": "positions",
    r"word_embeddings\.weight": "words",
    r"crossattention": "source_attention",
    r"self_attn|\battention\.self": "attention",
    r"source_attention\.self": "source_attention",
    r"attention\.(output\.dense|projection)": "attention.merge",
    r"(?<=attention)\.output\.LayerNorm|(?<=transform)\.LayerNorm": "_norm",
    r"layer_norm1": "attention_norm",
    r"layer_norm2|output\.LayerNorm": "feed_forward_norm",
    r"post_layernorm|LayerNorm": "norm",
    r"mlp\.fc1|intermediate\.dense": "feed_forward.expand",
    r"mlp\.fc2|output\.dense": "feed_forward.contract",
    r"norm\.weight": "norm.scale",
    r"weight$": "kernel",
    r"^(encoder\..*source_attention\.(key|value))\.": r"\1_",
}
UNUSED = ("position_ids", "key_bias")

_fetched: dict[tuple[str, str], Path] = {}


class BlipFiles(HubModel):
    """Arrays are read one at a time, so that the file is never whole in memory."""

    def __init__(self, name: str):
        super().__init__(name, BLIP_VQA)
        config = self.config()
        found = config.get("architectures") or () if isinstance(config, dict) else ()
        if ARCHITECTURE not in found:
            other = f"a {found[0]}" if found else "of an unknown architecture"
            raise self.error(f"{self.origin} is {other}, not a {ARCHITECTURE}.")
        processor, self.pieces = read_json(self._fetch("preprocessor_config.json")), self._pieces()
        try:
            self.vit = _vit_settings(config["vision_config"], processor)
            self.settings = _settings(config["text_config"], self.pieces.index("[CLS]"))
        except (KeyError, TypeError, ValueError) as error:
            raise self.error(f"A setting of {self.origin} is missing or wrong: {error}.") from None
        if unknown := {self.vit.activation, self.settings.activation} - ACTIVATIONS.keys():
            raise self.error(f"{self.origin} has an unknown activation, {min(unknown)}.")

    @functools.cached_property
    def digest(self) -> str:
        """Of all its weights."""
        return _digest(tuple((file, file.stat().st_mtime_ns) for file in self._weight_files()))

    @property
    def extractor(self) -> Extractor:
        return Extractor("blip", self.vit.width, {"weights": self.digest}, self.origin)

    def tower_arrays(self, dtype: str) -> Arrays:
        """By their paths in `Vit`. Only the kernels of its upper third take that type.

        The lower layers turn a few patches into a store for the whole picture, and the least
        rounding makes them pick others: in bfloat16 throughout, features move by up to 10%.
        """
        upper = tuple(f"layers.{i}." for i in range(2 * self.vit.layers // 3, self.vit.layers))
        return self._read("vision_model.", lambda: Vit(self.vit), dtype, upper)

    def text_arrays(self, dtype: str) -> Arrays:
        """By their paths in `Blip`, with kernels of that type."""
        return self._read("text_", lambda: Blip(self.settings), dtype, ("",))

    def _fetch(self, file: str) -> Path:
        """A command opens a model three times, and asks Hugging Face only the first."""
        known = _fetched.get((self.origin, file))
        _fetched[self.origin, file] = known if known and known.exists() else super()._fetch(file)
        return _fetched[self.origin, file]

    def _pieces(self) -> list[str]:
        file = self._fetch("tokenizer.json")
        try:
            ids = Tokenizer.from_file(str(file)).get_vocab(with_added_tokens=False)
        except Exception as error:  # tokenizers raises plain ones
            raise self.error(f"{file} is damaged ({error}).") from error
        return sorted(ids, key=ids.__getitem__)

    def _read(
        self, prefix: str, create: Callable[[], nnx.Module], dtype: str, rounded: tuple[str, ...]
    ) -> Arrays:
        arrays = {}
        for key, stored in self._stored(prefix):
            for path, array in self._converted(_path(key), stored):
                is_rounded = path.startswith(rounded) and path.endswith("kernel")
                arrays[path] = _placed(array, dtype if is_rounded else "float32")
        if "decoder.words" in arrays and "output.kernel" not in arrays:  # they are tied
            arrays["output.kernel"] = arrays["decoder.words"].T.astype(dtype)
        self.check_fit(arrays, create)
        return arrays

    def _stored(self, prefix: str) -> Iterator[tuple[str, np.ndarray]]:
        for file in self._weight_files():
            try:
                with safetensors.safe_open(file, "numpy") as opened:
                    keys = [key for key in opened.keys() if key.startswith(prefix)]  # noqa: SIM118
                for key in keys:
                    with safetensors.safe_open(file, "numpy") as opened:
                        yield key, opened.get_tensor(key)
            except (safetensors.SafetensorError, TypeError) as error:
                raise self.error(f"{file} is damaged ({error}).") from error

    def _converted(self, path: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        by_head = self.settings.heads, -1, self.vit.width
        if ".qkv." in path:
            for name, part in zip(("query", "key", "value"), np.split(array, 3), strict=True):
                yield path.replace("qkv", name), part.T
        elif path == "embed.kernel":
            yield path, array.transpose(2, 3, 1, 0).reshape(-1, len(array))
        elif path.endswith("key_kernel"):
            yield path, array.reshape(by_head)
        elif path.endswith("value_kernel"):
            yield path, array.reshape(by_head).mT
        elif not path.endswith(UNUSED):
            yield path, array.T if path.endswith("kernel") else array.squeeze()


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


def _path(key: str) -> str:
    for pattern, replacement in RENAMINGS.items():
        key = re.sub(pattern, replacement, key)
    return key


def _vit_settings(config: Any, processor: Any) -> VitSettings:
    return VitSettings(
        size=config["image_size"],
        patch=config["patch_size"],
        width=config["hidden_size"],
        heads=config["num_attention_heads"],
        hidden=config["intermediate_size"],
        layers=config["num_hidden_layers"],
        activation=config["hidden_act"],
        epsilon=config["layer_norm_eps"],
        class_token=True,
        mean=tuple(processor["image_mean"]),
        deviation=tuple(processor["image_std"]),
        resample=processor["resample"],
    )


def _settings(config: Any, question_start: int) -> BlipSettings:
    return BlipSettings(
        words=config["vocab_size"],
        positions=config["max_position_embeddings"],
        width=config["hidden_size"],
        heads=config["num_attention_heads"],
        hidden=config["intermediate_size"],
        layers=config["num_hidden_layers"],
        activation=config["hidden_act"],
        epsilon=config["layer_norm_eps"],
        question_start=question_start,
        answer_start=config["bos_token_id"],
        end=config["sep_token_id"],
    )
