"""The task of adapting a pretrained BLIP to a user's questions, or to those made from captions."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from data_prep.features.pixels import extract_missing
from data_prep.features.request import Request
from universal_vqa.checkpoints.blip_files import BLIP_VQA
from universal_vqa.checkpoints.blip_spec import MAX_ANSWER_TOKENS, BlipSpec
from universal_vqa.checkpoints.restore import Checkpoint, restore
from universal_vqa.data import sampler, training_set
from universal_vqa.data.catalog import Dataset, open_dataset
from universal_vqa.data.examples import Examples, Part
from universal_vqa.data.loader import Loader, Questions
from universal_vqa.data.question import content_of
from universal_vqa.data.sampler import Indices, StepRandom
from universal_vqa.data.table import load_table
from universal_vqa.data.vocabulary import commonest
from universal_vqa.errors import UserError
from universal_vqa.evaluation.calibrating import calibrated
from universal_vqa.evaluation.evaluate import evaluate_split, evaluation_splits
from universal_vqa.evaluation.prediction import BatchPredictor
from universal_vqa.evaluation.results import Result
from universal_vqa.layers.state import Arrays, ModelDef, Weights
from universal_vqa.tasks import answering_data
from universal_vqa.tasks.task import Setup, Task
from universal_vqa.text.tokenizer import WORDS

logger = logging.getLogger(__name__)

HOLDOUTS = (0.1, 0.2, 0.4)  # of a few pictures, a tenth may be none


class Lessons(NamedTuple):
    questions: Questions
    answers: Int[Array, "B L"]


class Adaptation(Task):
    def __init__(self, setup: Setup):
        super().__init__(setup)
        config = setup.config
        self.datasets = [open_dataset(setup.root, name) for name in config.dataset.split("+")]
        self.parent = _open_parent(setup)
        spec = _starting_spec(setup, self.parent, self.datasets[0])
        parts, held_out = self._open_parts(setup, spec)
        if not setup.resumed:
            answers = [*spec.vocabulary.answers, *_list_answers([*parts, *held_out])]
            vocabulary = dataclasses.replace(spec.vocabulary, answers=list(dict.fromkeys(answers)))
            pieces = {piece for piece in training_set.count_words(parts) if piece.startswith("##")}
            taught = sorted(pieces.union(spec.taught_pieces))
            spec = dataclasses.replace(spec, vocabulary=vocabulary, taught_pieces=taught)
        self.spec, self.model_def = spec, ModelDef(spec.create_model)
        self.metadata = answering_data.record(setup, self.parent, parts, held_out)
        self.metadata.blip = spec

        self.examples = Examples(parts, spec.vocabulary)
        rows = self.examples.rows = spec.trim(self.examples.rows)
        self.answers = spec.encode_answers(spec.vocabulary.answers)[:, :MAX_ANSWER_TOKENS]
        # A picture's many synthetic questions must not crowd out its few labelled ones.
        owners = np.repeat(range(len(parts)), [part.chosen.sum() for part in parts])
        most = config.questions_per_image or len(owners)
        self.sampler = sampler.some_of_each(rows.image * len(parts) + owners, most, config.seed)
        self.loader = Loader(self.examples, self.mesh, config.runtime.features)
        self.frozen = self.mesh.replicate(spec.read_frozen(config.runtime.precision))
        self.constants = self.frozen, self.loader.resident
        self.held_out, self.predictor = held_out, None
        if held_out:
            examples = Examples(held_out, spec.vocabulary)
            self.predictor = BatchPredictor(
                spec, self.model_def, examples, self.mesh, config.runtime, self.frozen
            )
        logger.info(
            f"Adapting {spec.extractor.origin} to {len(self.examples):,} questions about "
            f"{self.examples.region_shape[0]:,} pictures, {self.sampler.epoch_size:,} in each epoch"
        )

    def pretrained(self, fresh: Arrays) -> Arrays:
        start = self.config.init_from
        return (self.parent or restore(Path(start))).weights.evaluated if start else {}

    def collate(self, rows: Indices, rng: StepRandom) -> Lessons:
        """Of several right answers, each is taught as often as its score says."""
        questions = self.loader.read(rows)
        totals = questions.rows.scores.cumsum(1)
        drawn = (totals > rng.uniform(1) * totals[:, -1:]).argmax(1)
        answers = self.answers[questions.rows.answers[np.arange(len(rows)), drawn]]
        return Lessons(questions, answers * (totals[:, -1:] > 0))

    def loss_and_metrics(
        self, model: Any, constants: Any, batch: Lessons
    ) -> dict[str, Float[Array, " B"]]:
        (frozen, resident), questions = constants, batch.questions
        blip = self.spec.assemble(model, frozen, self.config.runtime.precision)
        inputs = self.spec.batch(questions.rows, questions.regions(resident), self.dtype)
        return {"loss": -blip.log_probability(blip.read(inputs), batch.answers)}

    def validate(self, weights: Weights) -> float | None:
        return self.predictor.score(weights) if self.predictor else None

    def finish(self, workdir: Path) -> list[Result]:
        scored, lines = self._scored(), list[tuple[str, float, float]]()
        best = calibrated(restore(workdir), self.predictor, self.held_out, scored)
        if self.predictor:
            where = f"{self.predictor.examples.region_shape[0]:,} pictures held out of training"
            before, after = map(self.predictor.score, (best.unchanged, best.weights))
            lines.append((where, before, after))
        self.constants = self.loader.resident = self.frozen = self.predictor = None
        found = [evaluate_split(workdir, best, self.config, *split) for split in scored]
        results = [result for result in found if result]
        for result in results:
            if result.before and not result.seen_images:
                lines.append(
                    (f"{result.dataset}/{result.split}", result.before.score, result.score)
                )
        for where, before, after in lines:
            logger.info(f"On {where}: {before:.2f} before adapting, {after:.2f} after.")
        if not lines:
            logger.warning("There are too few pictures to hold any out and tell whether it helped.")
        return results

    def _scored(self) -> list[tuple[Dataset, str]]:
        chosen = self.config.eval_splits
        return [(d, split) for d in self.datasets for split in evaluation_splits(d, chosen)]

    def _open_parts(self, setup: Setup, spec: BlipSpec) -> tuple[list[Part], list[Part]]:
        """Those to learn from, and those held out."""
        config = self.config
        for dataset in self.datasets:
            scored = [split for owner, split in self._scored() if owner is dataset]
            splits = [*training_set.training_splits(dataset, config.train_splits), *scored]
            request = Request(dataset, config.features, splits=splits)
            extract_missing(request, spec.extractor, config.skip_missing)
        parts = training_set.open_training_parts(
            self.datasets,
            config.train_splits,
            config.features,
            spec.vocabulary.tokenizer,
            config.skip_missing,
            spec.extractor,
        )
        answering_data.resolve_splits(config, parts)
        trained = {content_of(image) for part in parts for image in part.table.images.names}
        has_new_pictures = any(
            trained.isdisjoint(map(content_of, load_table(dataset, split, WORDS).images.names))
            for dataset, split in self._scored()
            if split in dataset.labelled
        )
        is_settled = setup.resumed or has_new_pictures or "holdout" in setup.explicit
        for share in [config.holdout] if is_settled else HOLDOUTS:
            config.holdout = share
            kept, held_out = answering_data.hold_out(setup, parts)
            if held_out:
                break
        return kept, held_out


def _open_parent(setup: Setup) -> Checkpoint | None:
    config = setup.config
    if setup.resumed or not config.init_from:
        return None
    parent = restore(Path(config.init_from))
    if not parent.metadata.blip:
        raise UserError(f"{config.init_from} is no run of configs/pretrained.py.")
    for key in ("rank", "base", "without"):
        if setup.explicit.get(key, own := parent.metadata.config[key]) != own:
            raise UserError(f"{config.init_from} has {key} {own}. Leave out --config.{key}.")
        config[key] = own
    return parent


def _starting_spec(setup: Setup, parent: Checkpoint | None, dataset: Dataset) -> BlipSpec:
    config = setup.config
    if earlier := setup.resumed or parent:
        return earlier.spec
    begun = Request(dataset, config.features).begun
    if begun and begun.kind != "blip":
        raise UserError(f"BLIP takes its own features. Leave out --config.features={begun.kind}.")
    spec = BlipSpec.of(config.base or (begun.origin if begun else BLIP_VQA))
    config.base = spec.extractor.origin
    return dataclasses.replace(spec, settings={"rank": config.rank}, without=config.without)


def _list_answers(parts: Sequence[Part]) -> list[str]:
    """All of them, since BLIP writes its answers."""
    return [name for part in parts for name in commonest(part.table.answers.counts(part.chosen))]
