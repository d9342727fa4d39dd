"""The task of answering questions from labelled examples."""

import collections
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from universal_vqa.data import order
from universal_vqa.data.answers import learned_answers
from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.examples import Examples, Part, open_part, open_store
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.vocabulary import RESERVED_WORDS, Rows, Vocabulary, commonest
from universal_vqa.errors import UserError, choose
from universal_vqa.layers.mode import Mode
from universal_vqa.layers.paths import Arrays
from universal_vqa.models.interface import Model
from universal_vqa.text.tokenizer import load_pieces, tokenizer_for
from universal_vqa.text.word_vectors import load_word_vectors
from universal_vqa.training import transfer, witness
from universal_vqa.training.answerer import Answerer
from universal_vqa.training.evaluation import evaluate_split, evaluation_splits
from universal_vqa.training.losses import LOSSES
from universal_vqa.training.mesh import Mesh
from universal_vqa.training.prediction import Predictor
from universal_vqa.training.supply import Questions, Supply
from universal_vqa.training.task import Task
from universal_vqa.training.trained import restore
from universal_vqa.training.weights import Weights

# The grid's 512 values would drown the oracle's 19. Patches take the second paper's code.
SPATIAL_CODE_OF_KIND = {"scene": "none", "pyramid": "position", "pooled_pyramid": "position"}


class Answering(Task):
    metrics: tuple[str, ...] = ("loss", "score")

    def __init__(self, config: ConfigDict, root: Path, mesh: Mesh):
        super().__init__(config, root, mesh)
        self.loss = choose(LOSSES, config.loss, "loss")
        self.datasets = [open_dataset(root, name) for name in config.dataset.split("+")]
        self.parent = restore(Path(config.init_from)) if config.init_from else None
        self.pieces = self._choose_pieces()
        self.tokenizer = tokenizer_for(self.pieces)
        self.parts, self.held_parts = self._hold_out(self.open_parts())
        self.answerer = self._choose_answerer()
        for part in self.parts:
            self.answerer.check_features(part.store)

        examples = Examples(self.parts, self.answerer.vocabulary)
        self.order = order.Order(self.draw(examples), config.batch_size, config.seed)
        self.steps_per_epoch = self.order.steps_per_epoch
        self.supply = Supply(examples, mesh, config.runtime.features)
        self.constants = self.supply.resident
        self.held_out = None
        if self.held_parts:
            self.held_out = Examples(self.held_parts, self.answerer.vocabulary)
            self.predictor = Predictor(self.answerer, self.held_out, mesh, config.runtime)
        self.card = self._describe()
        self._announce(examples)

    def create_model(self, rngs: nnx.Rngs) -> Model:
        return self.answerer.create_model(rngs)

    def pretrained(self, params: Arrays, stats: Arrays) -> Mapping[str, jax.typing.ArrayLike]:
        arrays: dict = {}
        if self.config.word_vectors:
            path, width = Path(self.config.word_vectors), params[transfer.WORD_TABLE].shape[1]
            words = self.answerer.vocabulary.words
            arrays[transfer.WORD_TABLE] = load_word_vectors(path, words, width)
        if self.parent:
            arrays |= transfer.inherit(params | stats | arrays, self.parent, self.config.new_head)
        return arrays

    def batch(self, step: int, share: slice) -> Questions:
        return self.supply.read(self.order(step)[share])

    def measure(
        self, model: Model, constants: Regions | None, batch: Questions, mode: Mode
    ) -> dict[str, Float[Array, " B"]]:
        output = self.answerer.apply(model, batch.rows, batch.regions(constants), mode)
        return self.judge(output.logits, batch.rows)

    def judge(self, logits: Float[Array, "B A"], rows: Rows) -> dict[str, Float[Array, " B"]]:
        answers, scores = jnp.asarray(rows.answers), jnp.asarray(rows.scores)
        earned = (scores * (answers == logits.argmax(1, keepdims=True))).sum(1)
        return {"loss": self.loss(logits, answers, scores), "score": 100 * earned}

    def validate(self, weights: Weights) -> float | None:
        if not self.held_out:
            return None
        rows, predicted = self.held_out.rows, self.predictor(weights)
        return 100 * float((rows.scores * (rows.answers == predicted[:, None])).sum(1).mean())

    def finish(self, workdir: Path) -> None:
        self.supply.resident = None
        trained = restore(workdir)
        for dataset in self.datasets:
            for split in evaluation_splits(dataset, self.config.eval_splits):
                evaluate_split(workdir, trained, self.config, dataset, split)

    def open_parts(self) -> list[Part]:
        """The questions to learn from, before any are held out."""
        config, parts = self.config, []
        inherited = Answerer.from_card(self.parent.card).extractor.kind if self.parent else ""
        for dataset in self.datasets:
            store = open_store(dataset, config.features or inherited)
            usual = [split for split in dataset.protocol.train_splits if split in dataset.splits]
            for split in (*config.train_splits, *config.eval_splits):
                dataset.check_split(split)
            for split in config.train_splits or usual or dataset.protocol.train_splits:
                parts.append(open_part(dataset, split, store, self.tokenizer, config.skip_missing))
                if split not in dataset.labelled:
                    raise UserError(f"{dataset.name}/{split} has no answers to train on.")
        return parts

    def draw(self, examples: Examples) -> order.Draw:
        weights = self.config.dataset_weights
        if not weights:
            return order.each_once(len(examples))
        order.check_weights(weights, len(self.datasets))
        owners = np.repeat(
            [p.dataset.name for p in self.parts], [p.chosen.sum() for p in self.parts]
        )
        return order.mixture([np.flatnonzero(owners == d.name) for d in self.datasets], weights)

    def count_words(self) -> collections.Counter[str]:
        counts = (part.table.words.counts(part.chosen) for part in self.parts)
        return sum(counts, collections.Counter())

    def choose_vocabulary(self) -> Vocabulary:
        limit = self.config.max_tokens or max(d.protocol.max_tokens for d in self.datasets)
        longest = max(int(part.table.words.lengths.max()) for part in self.parts)
        known = [word for word in commonest(self.count_words()) if word not in RESERVED_WORDS]
        words = [*RESERVED_WORDS, *known]
        return Vocabulary(words, self.choose_answers(), min(limit, longest), self.pieces)

    def choose_answers(self) -> list[str]:
        """Each dataset's answers by its own rule, joined."""
        answers: list[str] = []
        for dataset in self.datasets:
            trained_on = [part.split for part in self.parts if part.dataset is dataset]
            answers += learned_answers(dataset, trained_on, self.tokenizer, self.config.max_answers)
        if not answers:
            raise UserError(f"No answer in {self.config.dataset} is common enough to be learned.")
        return list(dict.fromkeys(answers))

    def choose_levels(self, grids: Sequence[int]) -> Sequence[int]:
        return self.config.levels

    def _choose_pieces(self) -> Sequence[str]:
        if self.parent:
            return Answerer.from_card(self.parent.card).vocabulary.pieces
        return load_pieces(self.config.word_pieces) if self.config.word_pieces else ()

    def _hold_out(self, parts: Sequence[Part]) -> tuple[list[Part], list[Part]]:
        """Divides by image, the same way for every seed."""
        share, kept, held = self.config.holdout, [], []
        for part in parts:
            is_held = order.held_out(part.table.images.names, share)[part.table.images.codes]
            kept.append(part.where(~is_held))
            held.append(part.where(is_held))
        if not all(part.chosen.any() for part in kept):
            raise UserError(f"--config.holdout={share} leaves nothing to train on. Lower it.")
        return kept, [part for part in held if part.chosen.any()]

    def _choose_answerer(self) -> Answerer:
        config, extractor = self.config, self.parts[0].store.extractor
        usual = "grid" if any(d.protocol.spatial_grid for d in self.datasets) else "none"
        code = config.spatial_code or SPATIAL_CODE_OF_KIND.get(extractor.kind, usual)
        settings, vocabulary = config.network.to_dict(), self.choose_vocabulary()
        levels = self.choose_levels(extractor.settings.get("grids", ()))
        answerer = Answerer(config.model, settings, vocabulary, extractor, code, levels)
        return transfer.extend(self.parent, answerer, config.new_head) if self.parent else answerer

    def _describe(self) -> dict:
        data: dict = {dataset.name: dataset.fingerprint for dataset in self.datasets}
        used = hashlib.sha256(b"".join(part.chosen.tobytes() for part in self.parts))
        data["its features"] = f"{self.answerer.extractor} {used.hexdigest()[:16]}"
        data |= witness.choose(self.parts[0])
        earlier = self.parent.card if self.parent else {"train_splits": [], "seen": []}
        splits = [f"{part.dataset.title}/{part.split}" for part in self.parts]
        seen = [part.dataset.split_marks[part.split] for part in self.parts]
        return self.answerer.as_card() | {
            "data": data,
            "train_splits": earlier["train_splits"] + splits,
            "seen": earlier["seen"] + seen,
        }

    def _announce(self, examples: Examples) -> None:
        vocabulary = self.answerer.vocabulary
        print(
            f"{len(examples):,} training questions and {len(self.held_out or ()):,} held out; "
            f"{len(vocabulary.words):,} words; {len(vocabulary.answers):,} answers, with which the "
            f"best possible training score is {100 * examples.rows.scores.max(1).mean():.2f}; "
            f"{self.answerer.extractor.kind} features, "
            f"{'resident' if self.constants else 'streaming'}"
        )
        if examples.truncated:
            print(f"{examples.truncated:,} questions are cut to {vocabulary.max_tokens} tokens.")


class FineTuning(Answering):
    def __init__(self, config: ConfigDict, root: Path, mesh: Mesh):
        if not config.init_from:
            raise UserError("Name the run to continue with --config.init_from=RUN.")
        super().__init__(config, root, mesh)
