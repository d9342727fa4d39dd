"""The task of answering questions from labelled examples."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from universal_vqa import plugins
from universal_vqa.checkpoints.restore import restore
from universal_vqa.data import sampler, training_set
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.examples import Examples
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.loader import Loader
from universal_vqa.data.sampler import Indices, Sampler, StepRandom
from universal_vqa.data.vocabulary import Rows
from universal_vqa.errors import UserError
from universal_vqa.evaluation.calibrating import calibrated
from universal_vqa.evaluation.evaluate import evaluate_split, evaluation_splits
from universal_vqa.evaluation.prediction import BatchPredictor
from universal_vqa.evaluation.results import Result
from universal_vqa.layers.state import Arrays, ModelDef, Weights
from universal_vqa.models.interface import Output, Targets
from universal_vqa.tasks import transfer
from universal_vqa.tasks.answering_data import TrainingData, describe, hold_out, open_source
from universal_vqa.tasks.losses import LOSSES
from universal_vqa.tasks.task import Setup, Task
from universal_vqa.text.word_vectors import find_word_vectors, load_word_vectors

logger = logging.getLogger(__name__)

EASY_PASSES = 2  # at most, however long the run


def answering(setup: Setup, kind: type[Answering] | None = None) -> Answering:
    source = open_source(setup)
    parts, held_out = hold_out(setup, source.parts)
    answers = training_set.list_answers(parts, source.tokenizer, setup.config.max_answers)
    words = training_set.count_words(parts)
    if _has_word_vectors(setup.config):  # which give meaning to words that training never meets
        words |= training_set.words_of_all_splits(parts, source.tokenizer)
    metadata = describe(setup, source, parts, held_out, words, answers)
    return (kind or Answering)(setup, TrainingData(parts, held_out, metadata, source.parent))


def fine_tuning(setup: Setup, kind: type[Answering] | None = None) -> Answering:
    if not setup.config.init_from:
        raise UserError("Name the run to continue with --config.init_from=RUN.")
    return answering(setup, kind)


def _has_word_vectors(config: ConfigDict) -> bool:
    return config.word_vectors not in ("", "none")


class Answering(Task):
    metrics: tuple[str, ...] = ("loss", "score")

    def __init__(self, setup: Setup, data: TrainingData):
        super().__init__(setup)
        config, self.data, self.metadata = setup.config, data, data.metadata
        self.loss = plugins.find(LOSSES, config.loss, "loss")
        self.spec = data.metadata.spec
        self.model_def = ModelDef(self.spec.create_model)
        self.roles = transfer.VocabularyArrays(self.spec, self.model_def)

        self.examples = Examples(data.parts, self.spec.vocabulary)
        self.spec = dataclasses.replace(self.spec, softmax=self._has_softmax_loss())
        self.metadata.model = self.spec
        owners = np.repeat(
            [p.dataset.name for p in data.parts], [p.chosen.sum() for p in data.parts]
        )
        groups = [np.flatnonzero(owners == name) for name in config.dataset.split("+")]
        self.sampler = sampler.mixture(groups, config.dataset_weights, config.seed)
        if config.curriculum:
            self.sampler = self._easy_first(groups)
        self.loader = Loader(self.examples, self.mesh, config.runtime.features)
        self.constants = self.loader.resident
        self.held_out = Examples(data.held_out, self.spec.vocabulary) if data.held_out else None
        self.predictor = None
        if self.held_out:
            self._shares = np.hstack([*map(training_set.metric_weights, data.held_out)])
            self.predictor = BatchPredictor(
                self.spec, self.model_def, self.held_out, self.mesh, config.runtime
            )
        self._announce()

    def pretrained(self, fresh: Arrays) -> Arrays:
        config, arrays = self.config, {}
        if _has_word_vectors(config):
            if not self.roles.word_tables:
                raise UserError(
                    f"{config.model} has no table of words for --config.word_vectors to fill."
                )
            path, words = find_word_vectors(config.word_vectors), self.spec.vocabulary.words
            for name in self.roles.word_tables:
                arrays[name] = load_word_vectors(path, words, fresh[name].shape[1])
        if config.init_from:
            parent = (self.data.parent or restore(Path(config.init_from))).weights.evaluated
            arrays |= transfer.inherit_arrays(fresh | arrays, parent, self.roles, config.new_head)
        return arrays

    def collate(self, rows: Indices, rng: StepRandom) -> Any:
        return self.loader.read(rows)

    def loss_and_metrics(
        self, model: Any, constants: Regions | None, batch: Any
    ) -> dict[str, Float[Array, " B"]]:
        inputs = self.spec.batch(batch.rows, batch.regions(constants), self.dtype)
        return self.answer_metrics(self.spec.apply(model, inputs), batch.rows)

    def answer_metrics(self, output: Output, rows: Rows) -> dict[str, Float[Array, " B"]]:
        targets = Targets(jnp.asarray(rows.answers), jnp.asarray(rows.scores))
        earned = targets.scores * (targets.answers == output.logits.argmax(1, keepdims=True))
        if jnp.shape(loss := self.loss(output, targets)) != (len(earned),):
            raise UserError(f"The loss {self.config.loss} must give one value for each question.")
        return {"loss": loss, "score": 100 * earned.sum(1)}

    def validate(self, weights: Weights) -> float | None:
        return self.predictor.score(weights, self._shares) if self.predictor else None

    def scored_splits(self) -> list[tuple[Dataset, str]]:
        datasets, chosen = training_set.datasets_of(self.data.parts), self.config.eval_splits
        return [(d, split) for d in datasets for split in evaluation_splits(d, chosen)]

    def finish(self, workdir: Path) -> list[Result]:
        self.constants = self.loader.resident = None  # evaluation needs the device's memory
        scored = self.scored_splits()
        best = calibrated(restore(workdir), self.predictor, self.data.held_out, scored)
        results = [evaluate_split(workdir, best, self.config, *split) for split in scored]
        return [result for result in results if result]

    def _easy_first(self, groups: Sequence[Indices]) -> Sampler:
        """Among few objects, it is plain sooner which of them a question compares."""
        config, objects = self.config, self.examples.region_counts[self.examples.rows.image]
        groups = [sampler.easiest(group, objects) for group in groups]
        easy = sampler.mixture(groups, config.dataset_weights, config.seed)
        total = config.schedule.epochs * self.steps_per_epoch * config.batch_size
        count = min(round(config.curriculum * total), EASY_PASSES * easy.epoch_size)
        return sampler.beginning_with(easy, count, self.sampler)

    def _has_softmax_loss(self) -> bool:
        """A user's loss is known by whether it ignores a constant added to all logits."""
        if not plugins.is_plugin(self.config.loss):
            return self.config.loss == "softmax"
        rows = self.examples.rows.take(np.zeros(2, int))
        inputs = self.spec.batch(rows, self.examples.regions(rows.image))

        def forward(arrays: Arrays) -> Output:
            return self.spec.apply(self.model_def.build(arrays, jnp.zeros(2, jnp.uint32)), inputs)

        shapes = jax.eval_shape(forward, self.model_def.params | self.model_def.stats)
        zeros = jax.tree.map(jnp.zeros_like, shapes)
        low, high = (
            self.answer_metrics(zeros._replace(logits=zeros.logits + c), rows)["loss"]
            for c in (0, 3)
        )
        return bool(np.allclose(low, high, rtol=1e-4))

    def _announce(self) -> None:
        vocabulary, examples = self.spec.vocabulary, self.examples
        logger.info(
            f"{len(examples):,} training questions and {len(self.held_out or ()):,} held out; "
            f"{len(vocabulary.words):,} words; {len(vocabulary.answers):,} answers, with which the "
            f"best possible training score is {100 * examples.rows.scores.max(1).mean():.2f}; "
            f"{self.spec.extractor.kind} features, {'resident' if self.constants else 'streaming'}"
        )
        if examples.truncated:
            logger.info(
                f"{examples.truncated:,} questions are cut to {vocabulary.max_tokens} tokens."
            )
