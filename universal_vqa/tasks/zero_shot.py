"""The task of learning to answer from captions alone.

    L = L_MLM + L_MQA + alpha L_ITM + beta L_SWA        equation 5 of the zero-shot paper

An example is a synthetic question with its image and the caption that it came from. It serves all
four terms, so an image is read and embedded once a step.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from universal_vqa.data import sampler, sub_phrases, training_set
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.examples import Part
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.loader import Questions
from universal_vqa.data.provenance import Labels, chosen_labels, load_provenance
from universal_vqa.data.sampler import Indices, StepRandom
from universal_vqa.data.vocabulary import Rows
from universal_vqa.errors import UserError
from universal_vqa.layers.precision import upcast
from universal_vqa.layers.state import Arrays
from universal_vqa.models.encoder import Text
from universal_vqa.tasks import pretraining
from universal_vqa.tasks.answering import Answering
from universal_vqa.tasks.answering_data import TrainingData, describe, hold_out, open_source
from universal_vqa.tasks.decontamination import Decontamination
from universal_vqa.tasks.task import Setup

OBJECTIVES = ("mlm", "mqa", "itm")
MAX_CAPTION_TOKENS, MAX_ANSWER_TOKENS = 32, 12
COVERED_SHARE = 99.5  # percent of captions and answers; the longest would pad every batch


class CaptionBatch(NamedTuple):
    questions: Questions
    objectives: dict[str, pretraining.Cloze | pretraining.Pairing]


def zero_shot(setup: Setup, kind: type[ZeroShot] | None = None) -> ZeroShot:
    config, objectives = setup.config, _choose_objectives(setup.config)
    source = open_source(setup)
    grids = source.parts[0].store.extractor.settings.get("grids", ())
    config.levels = config.levels or tuple(k for k in grids if k <= config.finest_grid)
    earlier = setup.resumed or (source.parent.metadata if source.parent else None)
    clean = Decontamination(setup, source.parts, earlier)
    chosen = _of_methods(clean.parts, config.sources)
    chosen = _at_most(chosen, config.samples) if config.samples else chosen
    parts, held_out = hold_out(setup, chosen)

    phrases, words = answer_phrases(parts), training_set.count_words(parts)
    if objectives:
        for text in (*_provenance(parts, "captions").names, *phrases.names):
            words.update(source.tokenizer.split(text))
    counts = dict(zip(phrases.names, np.bincount(phrases.codes).tolist(), strict=True))
    answers = sub_phrases.choose_answers(counts, config.max_answers)
    metadata = describe(setup, source, parts, held_out, words, answers)
    metadata.zero_shot = clean.record
    data = TrainingData(parts, held_out, metadata, source.parent)
    return (kind or ZeroShot)(setup, data, clean.scored)


class ZeroShot(Answering):
    def __init__(self, setup: Setup, data: TrainingData, benchmarks: Sequence[tuple[Dataset, str]]):
        super().__init__(setup, data)
        config = setup.config
        self.benchmarks, self.objectives = benchmarks, _choose_objectives(config)
        self.metrics = ("loss", "score", *self.objectives)
        if most := config.questions_per_image:
            self.sampler = sampler.some_of_each(self.examples.rows.image, most, config.seed)
        self.phrases = answer_phrases(data.parts)
        self.targets = self.targets_of(self.phrases.names)
        if self.held_out:
            held = answer_phrases(data.held_out)
            targets = self.targets_of(held.names)
            self.held_out.rows = _with_targets(self.held_out.rows, targets, held.codes)
        if self.objectives:
            self.captions = _provenance(data.parts, "captions")
            self.caption_rows = self._encode(self.captions, MAX_CAPTION_TOKENS)
            self.phrase_rows = self._encode(self.phrases, MAX_ANSWER_TOKENS)
            self.objects = _provenance(data.parts, "objects").codes

    def targets_of(self, phrases: Sequence[str]) -> sub_phrases.Targets:
        return sub_phrases.tabulate_targets(phrases, self.spec.vocabulary.answer_ids)

    def pretrained(self, fresh: Arrays) -> Arrays:
        """Each answer starts at its mean target, or the first steps would only push all down."""
        shares = np.bincount(self.phrases.codes)[:, None] / len(self.phrases.codes)
        answers, scores = self.targets
        count = len(self.spec.vocabulary.answers)
        mean = np.bincount(answers.ravel(), (shares * scores).ravel(), count).clip(1e-7, 0.5)
        prior = dict.fromkeys(self.roles.answer_biases, np.log(mean / (1 - mean), dtype=np.float32))
        return prior | super().pretrained(fresh | prior)

    def collate(self, rows: Indices, rng: StepRandom) -> CaptionBatch:
        phrases, questions = self.phrases.codes[rows], self.loader.read(rows)
        asked, made = questions.rows, dict[str, Any]()
        if "mlm" in self.objectives:
            own = self.caption_rows.take(self.captions.codes[rows])
            made["mlm"] = pretraining.masked_captions(own, rng)
        if "mqa" in self.objectives:
            made["mqa"] = pretraining.masked_answers(asked, self.phrase_rows.take(phrases))
        if "itm" in self.objectives:
            shown = pretraining.pair_with_others(rows, self.objects, rng)
            captions = self.caption_rows.take(self.captions.codes[shown])
            made["itm"] = pretraining.Pairing(captions.tokens, captions.lengths, shown == rows)
        unknown = rng.uniform(asked.tokens.shape[1]) < self.config.word_dropout
        tokens = np.where(unknown, self.spec.vocabulary.unknown_id, asked.tokens)
        asked = _with_targets(asked._replace(tokens=tokens), self.targets, phrases)
        return CaptionBatch(questions._replace(rows=asked), made)

    def loss_and_metrics(
        self, model: Any, constants: Regions | None, batch: CaptionBatch
    ) -> dict[str, Float[Array, " B"]]:
        questions, weights = batch.questions, self.config.task_weights
        if not self.objectives:
            return super().loss_and_metrics(model, constants, questions)
        inputs = self.spec.batch(questions.rows, questions.regions(constants), self.dtype)
        patches = model.embed_image(inputs)
        output = model.answer(Text(inputs.tokens, inputs.lengths), patches)
        swa = self.answer_metrics(output._replace(logits=upcast(output.logits)), questions.rows)
        losses = {name: batch.objectives[name].loss(model, patches) for name in self.objectives}
        terms = [weights[name] * loss for name, loss in (losses | {"swa": swa["loss"]}).items()]
        return losses | swa | {"loss": jnp.stack(terms).sum(0)}

    def scored_splits(self) -> list[tuple[Dataset, str]]:
        return list(self.benchmarks)

    def _encode(self, texts: Labels, limit: int) -> Rows:
        vocabulary = dataclasses.replace(self.spec.vocabulary, max_tokens=limit)
        rows = vocabulary.encode_texts(texts.names)
        width = int(np.percentile(rows.lengths[texts.codes], COVERED_SHARE, method="higher"))
        return rows._replace(tokens=rows.tokens[:, :width], lengths=rows.lengths.clip(1, width))


def answer_phrases(parts: Sequence[Part]) -> Labels:
    return chosen_labels(parts, (part.table.answers for part in parts))


def _provenance(parts: Sequence[Part], column: str) -> Labels:
    tables = (load_provenance(part.dataset, part.split) for part in parts)
    return chosen_labels(parts, (getattr(table, column) for table in tables))


def _with_targets(rows: Rows, targets: sub_phrases.Targets, phrases: np.ndarray) -> Rows:
    return rows._replace(answers=targets.answers[phrases], scores=targets.scores[phrases])


def _choose_objectives(config: ConfigDict) -> list[str]:
    if "swa" not in config.tasks or not set(config.tasks) <= {*OBJECTIVES, "swa"}:
        raise UserError(
            f"--config.tasks takes swa, whose head gives the answers, and any of "
            f"{', '.join(OBJECTIVES)}; not {', '.join(map(str, config.tasks)) or 'nothing'}."
        )
    chosen = [name for name in OBJECTIVES if name in config.tasks]
    if chosen and config.model != "encoder":
        raise UserError(f"Only the Encoder can learn {chosen[0]}. Use --config.tasks=swa.")
    if min(config.samples, config.questions_per_image) < 0 or not 0 <= config.word_dropout < 1:
        raise UserError("samples, questions_per_image and word_dropout cannot be negative.")
    if config.dataset_weights and config.questions_per_image:
        raise UserError("--config.dataset_weights needs --config.questions_per_image=0.")
    return chosen


def _of_methods(parts: list[Part], sources: tuple[str, ...]) -> list[Part]:
    if not sources:
        return parts
    columns = [load_provenance(part.dataset, part.split).methods for part in parts]
    present = {name for column in columns for name in column.names}
    if absent := set(sources) - present:
        raise UserError(
            f"--config.sources names {min(absent)}, but the questions were made by "
            f"{', '.join(sorted(present))}. See `uvqa prepare --help` for the other methods."
        )
    return [
        part.where(np.isin(column.names, sources)[column.codes])
        for part, column in zip(parts, columns, strict=True)
    ]


def _at_most(parts: list[Part], samples: int) -> list[Part]:
    """A fixed random subset, which a larger one contains."""
    rng = np.random.default_rng(0)
    draws = [rng.random(len(part.chosen)) + ~part.chosen for part in parts]
    limit = np.sort(np.concatenate(draws))[:samples][-1]
    return [part.where(draw <= limit) for part, draw in zip(parts, draws, strict=True)]
