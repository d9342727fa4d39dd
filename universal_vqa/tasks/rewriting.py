"""The task of fine-tuning T5 to paraphrase or to translate, on pairs of sentences."""

import dataclasses
import functools
import hashlib
import itertools
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from data_prep.captions.rewriting.pairs import generated_text_pairs, read_text_pairs
from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.checkpoints.restore import restore
from universal_vqa.checkpoints.specs import RewriterSpec
from universal_vqa.data import sampler
from universal_vqa.data.sampler import Indices, StepRandom
from universal_vqa.errors import UserError
from universal_vqa.evaluation.results import Result, record_result
from universal_vqa.inference.generator import open_t5
from universal_vqa.layers.state import Arrays, ModelDef, Weights
from universal_vqa.parallel import distributed
from universal_vqa.parallel.mesh import Pass
from universal_vqa.tasks.task import Setup, Task
from universal_vqa.text.t5 import PADDING, T5, T5Settings
from universal_vqa.text.t5_checkpoint import PretrainedT5, word_tokenizer
from universal_vqa.text.t5_decoding import LENGTHS, Generator, padded
from universal_vqa.text.t5_prompts import TextPair

logger = logging.getLogger(__name__)

MAX_HELD_OUT = 2000  # pairs; of a corpus of millions, more would tell no more
SHOWN = 5


class Sentences(NamedTuple):
    source: Int[Array, "B S"]
    target: Int[Array, "B T"]


class Rewriting(Task):
    metrics = ("loss", "accuracy")
    unit = "sentences"

    def __init__(self, setup: Setup):
        super().__init__(setup)
        config = setup.config
        if not 2 <= config.max_tokens <= LENGTHS[-1]:
            raise UserError(f"--config.max_tokens must lie between 2 and {LENGTHS[-1]}.")
        pairs = self._read()
        settings, self._arrays, self.tokenizer = self._start(pairs)
        self.pairs, self.sentences = self._tokenize(pairs)

        held = sampler.held_out([pair.group for pair in self.pairs], config.holdout)
        self.held_out, taught = np.flatnonzero(held)[:MAX_HELD_OUT], np.flatnonzero(~held)
        if not len(taught):
            raise UserError(f"--config.holdout={config.holdout} leaves nothing to train on.")
        self.sampler = sampler.shuffled(taught, config.seed)

        digest = hashlib.sha256()
        for pair in pairs:
            digest.update(json.dumps(pair).encode())
        spec = RewriterSpec(
            dataclasses.replace(settings, dtype=self.dtype), self.tokenizer.to_str()
        )
        fingerprints = {config.pairs or "the generated pairs": digest.hexdigest()[:16]}
        self.metadata = RunMetadata(rewriter=spec, fingerprints=fingerprints)
        self.model_def = ModelDef(spec.create_model)
        logger.info(f"{len(taught):,} training sentences and {len(self.held_out):,} held out")

    def pretrained(self, fresh: Arrays) -> Arrays:
        return dict(self._arrays)

    def collate(self, rows: Indices, rng: StepRandom) -> Sentences:
        return self._take(rows)

    def loss_and_metrics(
        self, model: T5, constants: None, batch: Sentences
    ) -> dict[str, Float[Array, " B"]]:
        logits, is_word = model(*batch), batch.target != PADDING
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

    def finish(self, workdir: Path) -> list[Result]:
        if not len(self.held_out):
            return []
        best = restore(workdir, RewriterSpec)
        model = best.model_def.build(jax.device_get(best.weights.evaluated))
        if not distributed.is_first_process():
            return []
        pairs = [self.pairs[row] for row in self.held_out]
        written = Generator(model, self.tokenizer)([pair.prompt for pair in pairs])
        wanted: dict[str, set[str]] = {}  # a sentence can have several good rewrites
        for pair in pairs:
            wanted.setdefault(pair.prompt, set()).add(pair.target)
        answers = dict(zip((pair.prompt for pair in pairs), written, strict=True))
        score = 100 * float(np.mean([text in wanted[prompt] for prompt, text in answers.items()]))
        logger.info(f"{len(answers):,} held-out sentences\n  exact match: {score:.2f}")
        for prompt, text in itertools.islice(answers.items(), SHOWN):
            logger.info(f"  {prompt} -> {text}")
        result = Result(
            dataset=Path(self.config.pairs).name or "generated",
            split="held_out",
            features="text",
            metric="exact match",
            score=score,
            count=len(answers),
            model="rewriter",
            step=best.step,
            train_splits=[],
            seed=self.config.seed,
            generated=not self.config.pairs,
        )
        record_result(workdir, result)
        return [result]

    def _read(self) -> list[TextPair]:
        if self.config.pairs:
            return read_text_pairs(Path(self.config.pairs).expanduser())
        if self.config.size != "demo":
            raise UserError("Give a file of sentence pairs with --config.pairs=FILE.")
        return generated_text_pairs()

    def _start(self, pairs: Sequence[TextPair]) -> PretrainedT5:
        if self.config.checkpoint:
            return open_t5(self.config.checkpoint)
        tokenizer = word_tokenizer(f"{pair.prompt} {pair.target}" for pair in pairs)
        return PretrainedT5(
            T5Settings(tokenizer.get_vocab_size(), **self.config.network), {}, tokenizer
        )

    def _tokenize(self, pairs: Sequence[TextPair]) -> tuple[list[TextPair], Sentences]:
        """Those that fit. Half a sentence would teach the model to drop words."""
        limit, unknown = self.config.max_tokens, self.tokenizer.token_to_id("<unk>")
        sides = np.zeros((2, len(pairs), limit + 1), np.int32)
        for start in range(0, len(pairs), 10_000):  # an encoding takes kilobytes
            part = pairs[start : start + 10_000]
            for side, texts in enumerate(([x.prompt for x in part], [x.target for x in part])):
                ids = [found.ids[: limit + 1] for found in self.tokenizer.encode_batch_fast(texts)]
                sides[side, start : start + len(part)] = padded(ids, len(part), limit + 1)
        fits = (sides[:, :, limit] == PADDING).all(0)
        if not fits.any():
            raise UserError(f"Every pair has more than {limit} tokens. Raise --config.max_tokens.")
        if not fits.all():
            logger.info(
                f"{(~fits).sum():,} sentences are longer than --config.max_tokens and left out."
            )
        if unspellable := (sides[1, fits] == unknown).any(1).sum():
            logger.info(
                f"{unspellable:,} targets have letters that this T5 lacks; it will write <unk>."
            )
        used = (side[fits][:, side[fits].any(0)] for side in sides)
        return list(itertools.compress(pairs, fits)), Sentences(*used)

    def _take(self, rows: Indices) -> Sentences:
        return Sentences(self.sentences.source[rows], self.sentences.target[rows])

    @functools.cached_property
    def _accuracy(self) -> Pass:
        def accuracy(weights: Weights, batch: Sentences) -> Float[Array, " B"]:
            model = self.model_def.build(weights.evaluated)
            return self.loss_and_metrics(model, None, batch)["accuracy"]

        return self.mesh.one_pass(accuracy, self.config.batch_size)
