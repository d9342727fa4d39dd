"""Pretrained T5s, in the layout that their makers publish on Hugging Face."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from universal_vqa.hub import HubModel
from universal_vqa.layers.pretrained import ACTIVATIONS
from universal_vqa.text.t5 import END, T5, T5Settings

T5_SMALL = "google-t5/t5-small"
# Applied in turn, these take an array's name in the file to its path in `T5`.
RENAMINGS = {
    r"^(shared|\w+\.embed_tokens)\.weight": "words",
    r"block\.0\.layer\.0\.SelfAttention\.relative_attention_bias\.weight": "distances",
    r"(final_)?layer_norm\.weight": "norm.scale",
    r"\.(SelfAttention|EncDecAttention|DenseReluDense)": "",
    r"block\.(\d+)\.layer\.0": r"layers.\1.attention",
    r"(?<=decoder\.)block\.(\d+)\.layer\.1": r"layers.\1.source_attention",
    r"block\.(\d+)\.layer\.\d": r"layers.\1.feed_forward",
    r"\bq\b": "query",
    r"\bk\b": "key",
    r"\bv\b": "value",
    r"\b(o|lm_head)\b": "output",
    r"\bwi(_0)?\b": "up",
    r"\bwi_1\b": "gated",
    r"\bwo\b": "down",
    r"weight$": "kernel",
}
UNUSED = "EncDecAttention.relative_attention_bias"  # early conversions have one


class PretrainedT5(NamedTuple):
    settings: T5Settings
    arrays: Mapping[str, jax.Array]  # by their paths in `T5`
    tokenizer: Tokenizer  # it ends each sentence with END


def read_t5(name: str) -> PretrainedT5:
    """`name` is a folder, or else a model on Hugging Face."""
    hub_model = HubModel(name, T5_SMALL)
    config = hub_model.config()
    if not isinstance(config, dict) or config.get("model_type") not in ("t5", "mt5"):
        raise hub_model.error(f"The config.json of {name} does not describe a T5.")
    stored = {_path(key): array for key, array in hub_model.arrays().items() if UNUSED not in key}
    # The arrays tell whether the table is tied, since transformers 5 writes that it always is.
    if np.array_equal(stored.get("output.kernel", ()), stored.get("words", ())):
        stored.pop("output.kernel", None)
    try:
        settings = _settings(config, tied="output.kernel" not in stored)
    except KeyError as error:
        raise hub_model.error(f"The config.json of {name} lacks {error}.") from None
    if settings.activation not in ACTIVATIONS:
        raise hub_model.error(f"{name} has an unknown activation, {settings.activation}.")
    arrays = {path: _convert(path, stored.pop(path)) for path in list(stored)}
    hub_model.check_fit(arrays, lambda: T5(settings, rngs=nnx.Rngs(0)))
    return PretrainedT5(settings, arrays, _tokenizer(hub_model))


def word_tokenizer(sentences: Iterable[str]) -> Tokenizer:
    """For a T5 that starts from nothing: a token for each of these sentences' words and marks."""
    splitter = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation()])
    words = {word for sentence in sentences for word, _ in splitter.pre_tokenize_str(sentence)}
    ids = {word: place for place, word in enumerate(["<pad>", "</s>", "<unk>", *sorted(words)])}
    tokenizer = Tokenizer(models.WordLevel(ids, "<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", END)])
    return tokenizer


def _path(key: str) -> str:
    for pattern, replacement in RENAMINGS.items():
        key = re.sub(pattern, replacement, key)
    return key


def _convert(path: str, stored: np.ndarray) -> jax.Array:
    array = jnp.asarray(stored, jnp.float32)
    return array.T if path.endswith("kernel") else array


def _settings(config: Mapping[str, Any], tied: bool) -> T5Settings:
    kind = config.get("feed_forward_proj", "relu")
    return T5Settings(
        words=config["vocab_size"],
        width=config["d_model"],
        heads=config["num_heads"],
        head_width=config["d_kv"],
        hidden=config["d_ff"],
        encoder_layers=config["num_layers"],
        decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
        activation="gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-"),
        gated=kind.startswith("gated-"),
        tied=tied,
        scaled=config["model_type"] == "t5"
        and config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)),
        distance_buckets=config.get("relative_attention_num_buckets", 32),
        max_distance=config.get("relative_attention_max_distance", 128),
        epsilon=config.get("layer_norm_epsilon", 1e-6),
        dropout=config.get("dropout_rate", 0.1),
    )


def _tokenizer(hub_model: HubModel) -> Tokenizer:
    from transformers import T5Tokenizer  # slow to import, and a run has its own tokenizer

    problem = f"{hub_model.origin} has no usable tokenizer.json or spiece.model"
    try:
        tokenizer = T5Tokenizer.from_pretrained(hub_model.origin).backend_tokenizer
    except Exception as error:  # tokenizers raises plain ones
        raise hub_model.error(f"{problem} ({str(error)[:200]}).") from error
    # Given no file, the library makes a tokenizer that knows no words.
    if tokenizer.token_to_id("?") is None or tokenizer.encode("").ids != [END]:
        raise hub_model.error(f"{problem}.")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
