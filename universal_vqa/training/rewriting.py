"""The task of fine-tuning T5 to paraphrase or to translate, on pairs of sentences."""

import dataclasses
import functools
import hashlib
import itertools
import json
import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict
from tokenizers import Tokenizer

from universal_vqa.data import order
from universal_vqa.errors import UserError
from universal_vqa.layers.mode import Mode
from universal_vqa.layers.paths import Arrays
from universal_vqa.text.t5 import PADDING, T5, T5Settings
from universal_vqa.text.t5_checkpoint import Checkpoint, read_checkpoint, word_tokenizer
from universal_vqa.text.t5_decoding import LENGTHS, Writer, padded
from universal_vqa.text.t5_prompts import Lesson
from universal_vqa.training import runtime
from universal_vqa.training.checkpoints import Card
from universal_vqa.training.mesh import Mesh, Pass, compute_type
from universal_vqa.training.run_folder import record_result
from universal_vqa.training.task import Task
from universal_vqa.training.trained import Creator, restore
from universal_vqa.training.weights import Blueprint, Weights

MAX_HELD_OUT = 2000  # lessons; of a corpus of millions, more would tell no more
SHOWN = 5


class Sentences(NamedTuple):
    source: Int[Array, "B S"]
    target: Int[Array, "B T"]


def open_writer(name: str) -> Writer:
    return Writer(*open_model(name), dtype=compute_type("auto"))


def open_model(name: str) -> tuple[T5, Tokenizer]:
    """`name` is a run of this task, a folder with a checkpoint, or a model on Hugging Face."""
    settings, arrays, tokenizer = open_checkpoint(name)
    return Blueprint(lambda rngs: T5(settings, rngs=rngs)).build(dict(arrays), {}), tokenizer


def open_checkpoint(name: str) -> Checkpoint:
    folder = Path(name).expanduser()
    if not (folder / "checkpoints").is_dir():
        return read_checkpoint(name)
    card, _, _, weights = restore(folder, creator=_creator)
    tokenizer = Tokenizer.from_str(card["tokenizer"])
    return Checkpoint(T5Settings(**card["t5"]), weights.evaluated, tokenizer)


def _creator(card: Card) -> Creator:
    if "t5" not in card:
        raise UserError("That run is no rewriter. Train one with configs/rewriter.py.")
    return lambda rngs: T5(T5Settings(**card["t5"]), rngs=rngs)


class RewriterTraining(Task):
    metrics = ("loss", "accuracy")
    unit = "sentences"

    def __init__(self, config: ConfigDict, root: Path, mesh: Mesh):
        super().__init__(config, root, mesh)
        if not 2 <= config.max_tokens <= LENGTHS[-1]:
            raise UserError(f"--config.max_tokens must lie between 2 and {LENGTHS[-1]}.")
        lessons = self._read()
        settings, self._arrays, self.tokenizer = self._start(lessons)
        self.lessons, self.sentences = self._tokenize(lessons)

        held = order.held_out([lesson.group for lesson in self.lessons], config.holdout)
        self.held_out, taught = np.flatnonzero(held)[:MAX_HELD_OUT], np.flatnonzero(~held)
        if not len(taught):
            raise UserError(f"--config.holdout={config.holdout} leaves nothing to train on.")
        self.order = order.Order(lambda _: taught, config.batch_size, config.seed)
        self.steps_per_epoch = self.order.steps_per_epoch

        digest = hashlib.sha256()
        for lesson in lessons:
            digest.update(json.dumps(lesson).encode())
        self.card = {
            "t5": dataclasses.asdict(settings),
            "tokenizer": self.tokenizer.to_str(),
            "data": {config.pairs or "the generated pairs": digest.hexdigest()[:16]},
        }
        print(f"{len(taught):,} training sentences and {len(self.held_out):,} held out")

    def create_model(self, rngs: nnx.Rngs) -> T5:
        return _creator(self.card)(rngs)

    def pretrained(self, params: Arrays, stats: Arrays) -> Mapping[str, jax.Array]:
        return self._arrays

    def batch(self, step: int, share: slice) -> Sentences:
        return self._take(self.order(step)[share])

    def measure(
        self, model: T5, constants: None, batch: Sentences, mode: Mode
    ) -> dict[str, Float[Array, " B"]]:
        logits, is_word = model(*batch, mode), batch.target != PADDING
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.target)
        by_token = {"loss": losses, "accuracy": logits.argmax(2) == batch.target}
        return {name: jnp.mean(values, 1, where=is_word) for name, values in by_token.items()}

    def validate(self, weights: Weights) -> float | None:
        """How often the next token is right, given the true ones before it."""
        if not len(self.held_out):
            return None
        found = self._accuracy(
            weights, lambda rows: self._take(self.held_out[rows]), len(self.held_out)
        )
        return 100 * float(found.mean())

    def finish(self, workdir: Path) -> None:
        if not len(self.held_out):
            return
        trained = restore(workdir, creator=_creator)
        model = trained.blueprint.for_evaluation(jax.device_get(trained.weights))
        if not runtime.is_first_process():
            return
        lessons = [self.lessons[row] for row in self.held_out]
        dtype = compute_type(self.config.runtime.precision)
        written = Writer(model, self.tokenizer, dtype=dtype)([lesson.prompt for lesson in lessons])
        wanted: dict[str, set[str]] = {}  # a sentence can have several good rewrites
        for lesson in lessons:
            wanted.setdefault(lesson.prompt, set()).add(lesson.target)
        answers = dict(zip((lesson.prompt for lesson in lessons), written, strict=True))
        score = 100 * float(np.mean([text in wanted[prompt] for prompt, text in answers.items()]))
        print(f"{len(answers):,} held-out sentences\n  exact match: {score:.2f}")
        for prompt, text in itertools.islice(answers.items(), SHOWN):
            print(f"  {prompt} -> {text}")
        result = {
            "dataset": Path(self.config.pairs).name or "generated",
            "split": "held_out",
            "features": "text",
            "metric": "exact match",
            "score": score,
            "count": len(answers),
            "by_type": {},
            "measures": {},
            "model": "rewriter",
            "step": trained.step,
            "train_splits": [],
            "seed": self.config.seed,
            "generated": not self.config.pairs,
            "trained_on_split": False,
        }
        record_result(workdir, result)

    def _read(self) -> list[Lesson]:
        if self.config.pairs:
            return pkgutil.resolve_name(self.config.reader)(Path(self.config.pairs).expanduser())
        if not self.config.generator:
            raise UserError("Give a file of sentence pairs with --config.pairs=FILE.")
        return pkgutil.resolve_name(self.config.generator)()

    def _start(self, lessons: Sequence[Lesson]) -> Checkpoint:
        if self.config.checkpoint:
            return open_checkpoint(self.config.checkpoint)
        tokenizer = word_tokenizer(f"{lesson.prompt} {lesson.target}" for lesson in lessons)
        return Checkpoint(
            T5Settings(tokenizer.get_vocab_size(), **self.config.network), {}, tokenizer
        )

    def _tokenize(self, lessons: Sequence[Lesson]) -> tuple[list[Lesson], Sentences]:
        """Those that fit. Half a sentence would teach the model to drop words."""
        limit, unknown = self.config.max_tokens, self.tokenizer.token_to_id("<unk>")
        sides = np.zeros((2, len(lessons), limit + 1), np.int32)
        for start in range(0, len(lessons), 10_000):  # an encoding takes kilobytes
            part = lessons[start : start + 10_000]
            for side, texts in enumerate(([x.prompt for x in part], [x.target for x in part])):
                ids = [found.ids[: limit + 1] for found in self.tokenizer.encode_batch_fast(texts)]
                sides[side, start : start + len(part)] = padded(ids, len(part), limit + 1)
        fits = (sides[:, :, limit] == PADDING).all(0)
        if not fits.any():
            raise UserError(f"Every pair has more than {limit} tokens. Raise --config.max_tokens.")
        if not fits.all():
            print(f"{(~fits).sum():,} sentences are longer than --config.max_tokens and left out.")
        if unspellable := (sides[1, fits] == unknown).any(1).sum():
            print(f"{unspellable:,} targets have letters that this T5 lacks; it will write <unk>.")
        used = (side[fits][:, side[fits].any(0)] for side in sides)
        return list(itertools.compress(lessons, fits)), Sentences(*used)

    def _take(self, rows: order.Indices) -> Sentences:
        return Sentences(self.sentences.source[rows], self.sentences.target[rows])

    @functools.cached_property
    def _accuracy(self) -> Pass:
        blueprint, dtype = Blueprint(self.create_model), compute_type(self.config.runtime.precision)

        def accuracy(weights: Weights, batch: Sentences) -> Float[Array, " B"]:
            model = blueprint.for_evaluation(weights)
            return self.measure(model, None, batch, Mode(dtype=dtype))["accuracy"]

        return self.mesh.one_pass(accuracy, self.config.batch_size)
