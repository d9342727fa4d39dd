"""The task of learning to answer from captions alone.

    L = L_MLM + L_MQA + alpha L_ITM + beta L_SWA        equation 5 of the zero-shot paper

An example is a synthetic question with its image and the caption that it came from. It serves all
four terms, so an image is read and embedded once a step.
"""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from universal_vqa.data import order
from universal_vqa.data.examples import Examples, Part
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.origins import Labels, chosen_labels, load_origins
from universal_vqa.data.vocabulary import Rows
from universal_vqa.errors import UserError
from universal_vqa.layers.mode import Mode, widen
from universal_vqa.layers.paths import Arrays
from universal_vqa.models.encoder import Text
from universal_vqa.training import exercises, sub_phrases, transfer
from universal_vqa.training.answering import Answering
from universal_vqa.training.evaluation import evaluate_split
from universal_vqa.training.mesh import Mesh
from universal_vqa.training.quarantine import Quarantine
from universal_vqa.training.supply import Questions
from universal_vqa.training.trained import restore

EXERCISES = ("mlm", "mqa", "itm")
MAX_CAPTION_TOKENS, MAX_ANSWER_TOKENS = 32, 12
COVERED_SHARE = 99.5  # percent of captions and answers; the longest would pad every batch


class Lesson(NamedTuple):
    questions: Questions
    exercises: dict[str, exercises.Cloze | exercises.Pairing]


class ZeroShot(Answering):
    def __init__(self, config: ConfigDict, root: Path, mesh: Mesh):
        self.exercises = _choose_exercises(config)
        self.metrics = ("loss", "score", *self.exercises)
        super().__init__(config, root, mesh)
        self.card |= self.quarantine.as_card([*self.parts, *self.held_parts])
        answer_ids = self.answerer.vocabulary.answer_ids
        self.targets = sub_phrases.tabulate_targets(self.phrases.names, answer_ids)
        if self.held_out:
            held = chosen_labels(self.held_parts, (p.table.answers for p in self.held_parts))
            targets = sub_phrases.tabulate_targets(held.names, answer_ids)
            self.held_out.rows = _aimed(self.held_out.rows, targets, held.codes)
        if self.exercises:
            self.caption_rows = self._encode(self.captions, MAX_CAPTION_TOKENS)
            self.phrase_rows = self._encode(self.phrases, MAX_ANSWER_TOKENS)
            self.objects = self._origin("objects").codes

    @functools.cached_property
    def phrases(self) -> Labels:
        return chosen_labels(self.parts, (part.table.answers for part in self.parts))

    @functools.cached_property
    def captions(self) -> Labels:
        return self._origin("captions")

    def open_parts(self) -> list[Part]:
        parent = self.parent.card if self.parent else None
        self.quarantine = Quarantine(self.config, self.root, super().open_parts(), parent)
        parts = _of_methods(self.quarantine.parts, self.config.sources)
        return _at_most(parts, self.config.samples) if self.config.samples else parts

    def draw(self, examples: Examples) -> order.Draw:
        if not (most := self.config.questions_per_image):
            return super().draw(examples)
        if self.config.dataset_weights:
            raise UserError("--config.dataset_weights needs --config.questions_per_image=0.")
        return order.some_of_each(examples.rows.image, most)

    def count_words(self) -> collections.Counter[str]:
        counts = super().count_words()
        for text in (*self.captions.names, *self.phrases.names) if self.exercises else ():
            counts.update(self.tokenizer.split(text))
        return counts

    def choose_answers(self) -> list[str]:
        counts = zip(self.phrases.names, np.bincount(self.phrases.codes).tolist(), strict=True)
        return sub_phrases.choose_answers(dict(counts), self.config.max_answers)

    def choose_levels(self, grids: Sequence[int]) -> Sequence[int]:
        return self.config.levels or tuple(k for k in grids if k <= self.config.finest_grid)

    def pretrained(self, params: Arrays, stats: Arrays) -> Mapping[str, jax.typing.ArrayLike]:
        """Each answer starts at its mean target, or the first steps would only push all down."""
        shares = np.bincount(self.phrases.codes)[:, None] / len(self.phrases.codes)
        answers, scores = self.targets
        count = len(self.answerer.vocabulary.answers)
        mean = np.bincount(answers.ravel(), (shares * scores).ravel(), count).clip(1e-7, 0.5)
        prior = {transfer.ANSWER_BIAS: np.log(mean / (1 - mean), dtype=np.float32)}
        return prior | dict(super().pretrained(params | prior, stats))  # type: ignore[operator]

    def batch(self, step: int, share: slice) -> Lesson:  # type: ignore[override]
        # Chance is drawn for the whole batch, so that it is the same on any number of processes.
        chosen, rng = self.order(step), np.random.default_rng([self.config.seed, step, 2])
        phrases, rows = self.phrases.codes[chosen], self.supply.examples.rows.take(chosen)
        made: dict[str, Any] = {}
        if "mlm" in self.exercises:
            own = self.caption_rows.take(self.captions.codes[chosen])
            made["mlm"] = exercises.masked_captions(own, rng)
        if "mqa" in self.exercises:
            made["mqa"] = exercises.masked_answers(rows, self.phrase_rows.take(phrases))
        if "itm" in self.exercises:
            shown = exercises.pair_with_others(chosen, self.objects, rng)
            captions = self.caption_rows.take(self.captions.codes[shown])
            made["itm"] = exercises.Pairing(captions.tokens, captions.lengths, shown == chosen)
        unknown = rng.random(rows.tokens.shape) < self.config.word_dropout
        tokens = np.where(unknown, self.answerer.vocabulary.unknown_id, rows.tokens)
        rows = _aimed(rows._replace(tokens=tokens), self.targets, phrases)
        rows, made = jax.tree.map(lambda whole: whole[share], (rows, made))
        return Lesson(self.supply.read(chosen[share])._replace(rows=rows), made)

    def measure(  # type: ignore[override]
        self, model: Any, constants: Regions | None, batch: Lesson, mode: Mode
    ) -> dict[str, Float[Array, " B"]]:
        questions, weights = batch.questions, self.config.task_weights
        if not self.exercises:
            return super().measure(model, constants, questions, mode)
        inputs = self.answerer.batch(questions.rows, questions.regions(constants), mode)
        patches = model.see(inputs, mode)
        logits = model.answer(Text(inputs.tokens, inputs.lengths), patches, mode).logits
        swa = self.judge(widen(logits), questions.rows)
        losses = {name: batch.exercises[name].loss(model, patches, mode) for name in self.exercises}
        terms = [weights[name] * loss for name, loss in (losses | {"swa": swa["loss"]}).items()]
        return losses | swa | {"loss": jnp.stack(terms).sum(0)}

    def finish(self, workdir: Path) -> None:
        self.supply.resident = None
        trained = restore(workdir)
        for dataset, split in self.quarantine.scored:
            evaluate_split(workdir, trained, self.config, dataset, split)

    def _origin(self, column: str) -> Labels:
        origins = (load_origins(part.dataset, part.split) for part in self.parts)
        return chosen_labels(self.parts, (getattr(columns, column) for columns in origins))

    def _encode(self, texts: Labels, limit: int) -> Rows:
        vocabulary = dataclasses.replace(self.answerer.vocabulary, max_tokens=limit)
        rows = vocabulary.encode_texts(texts.names)
        width = int(np.percentile(rows.lengths[texts.codes], COVERED_SHARE, method="higher"))
        return rows._replace(tokens=rows.tokens[:, :width], lengths=rows.lengths.clip(1, width))


def _aimed(rows: Rows, targets: sub_phrases.Targets, phrases: np.ndarray) -> Rows:
    return rows._replace(answers=targets.answers[phrases], scores=targets.scores[phrases])


def _choose_exercises(config: ConfigDict) -> list[str]:
    if "swa" not in config.tasks or not set(config.tasks) <= {*EXERCISES, "swa"}:
        raise UserError(
            f"--config.tasks takes swa, whose head gives the answers, and any of "
            f"{', '.join(EXERCISES)}; not {', '.join(map(str, config.tasks)) or 'nothing'}."
        )
    chosen = [name for name in EXERCISES if name in config.tasks]
    if chosen and config.model != "encoder":
        raise UserError(f"Only the Encoder can learn {chosen[0]}. Use --config.tasks=swa.")
    if min(config.samples, config.questions_per_image) < 0 or not 0 <= config.word_dropout < 1:
        raise UserError("samples, questions_per_image and word_dropout cannot be negative.")
    return chosen


def _of_methods(parts: list[Part], sources: tuple[str, ...]) -> list[Part]:
    if not sources:
        return parts
    columns = [load_origins(part.dataset, part.split).methods for part in parts]
    present = {name for column in columns for name in column.names}
    for source in set(sources) - present:
        raise UserError(
            f"--config.sources names {source}, but the questions were made by "
            f"{', '.join(sorted(present))}. See `uvqa prepare --help` for the other methods."
        )
    return [
        part.where(np.isin(column.names, sources)[column.codes])
        for part, column in zip(parts, columns, strict=True)
    ]


def _at_most(parts: list[Part], samples: int) -> list[Part]:
    """A fixed random subset, which a larger one contains."""
    rng = np.random.default_rng(0)
    lots = [rng.random(len(part.chosen)) + ~part.chosen for part in parts]
    limit = np.sort(np.concatenate(lots))[:samples][-1]
    return [part.where(lot <= limit) for part, lot in zip(parts, lots, strict=True)]
