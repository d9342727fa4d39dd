"""A T5 that writes text: a published one, or one that `configs/rewriter.py` has fine-tuned."""

import dataclasses
from pathlib import Path

from tokenizers import Tokenizer

from universal_vqa.checkpoints.restore import restore
from universal_vqa.checkpoints.specs import RewriterSpec
from universal_vqa.layers.precision import activation_type
from universal_vqa.layers.state import ModelDef
from universal_vqa.text.t5 import T5
from universal_vqa.text.t5_checkpoint import PretrainedT5, read_t5
from universal_vqa.text.t5_decoding import Generator


def open_generator(name: str) -> Generator:
    return Generator(*open_model(name, activation_type("auto")))


def open_model(name: str, dtype: str = "float32") -> tuple[T5, Tokenizer]:
    settings, arrays, tokenizer = open_t5(name)
    settings = dataclasses.replace(settings, dtype=dtype)
    return ModelDef(lambda rngs: T5(settings, rngs=rngs)).build(arrays), tokenizer


def open_t5(name: str) -> PretrainedT5:
    """`name` is a run, a folder with a published model's files, or a model on Hugging Face."""
    folder = Path(name).expanduser()
    if not (folder / "checkpoints").is_dir():
        return read_t5(name)
    best = restore(folder, RewriterSpec)
    tokenizer = Tokenizer.from_str(best.spec.tokenizer)
    return PretrainedT5(best.spec.settings, best.weights.evaluated, tokenizer)
