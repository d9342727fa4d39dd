"""Asking a trained run about pictures."""

import collections
import functools
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, overload

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from universal_vqa.checkpoints.restore import restore
from universal_vqa.data.catalog import Dataset, find_dataset
from universal_vqa.data.examples import open_matching_store
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.question import MAX_CHARACTERS, content_of
from universal_vqa.data.table import load_table
from universal_vqa.data.vocabulary import Rows
from universal_vqa.errors import UserError
from universal_vqa.inference.extraction import Extraction, Runner, is_from_pixels
from universal_vqa.layers.precision import activation_type
from universal_vqa.layers.state import Arrays
from universal_vqa.layers.weight_norm import Norm, assume_norms, measure_norms
from universal_vqa.models.interface import Output
from universal_vqa.text.tokenizer import WORDS
from universal_vqa.vision.pictures import Picture

QUESTIONS_AT_ONCE = 8  # or a single one: those two shapes are all that ever compiles
REMEMBERED_PICTURES = 64


class Answer(NamedTuple):
    answer: str
    score: float  # from 0 to 1; they sum to 1 only for a model trained with softmax


class Predictor:
    """A run's best checkpoint, with the extractor that made its features."""

    def __init__(self, run: str | os.PathLike, extractor_from: str | os.PathLike = ""):
        checkpoint = restore(Path(run))
        self.metadata, self.spec = checkpoint.metadata, checkpoint.spec
        self.model_def = model_def = checkpoint.model_def
        self._origin, self._device = str(extractor_from), jax.local_devices()[0]
        self.arrays = jax.device_put(checkpoint.weights.evaluated, self._device)
        self._remembered = collections.OrderedDict[bytes, Regions]()
        dtype = activation_type(self.metadata.config["runtime"]["precision"])
        to_scores = jax.nn.softmax if self.spec.softmax else jax.nn.sigmoid

        def respond(
            arrays: Arrays, norms: list[Norm], rows: Rows, one: Regions
        ) -> tuple[Output, Float[Array, "B A"]]:
            regions = jax.tree.map(lambda x: jnp.repeat(x, len(rows.tokens), 0), one)
            assume_norms(model := model_def.build(arrays), norms)
            output = self.spec.apply(model, self.spec.batch(rows, regions, dtype))
            return output, to_scores(output.logits)

        norms = jax.jit(lambda arrays: measure_norms(model_def.build(arrays)))(self.arrays)
        self._respond = functools.partial(jax.jit(respond), self.arrays, norms)

    @property
    def module(self) -> nnx.Module:
        """The trained network as a Flax module of its own, in evaluation mode."""
        return self.model_def.build(self.arrays)

    @property
    def sees_pixels(self) -> bool:
        return is_from_pixels(self.spec.extractor.kind)

    @overload
    def answer(self, image: Picture | Regions, question: str, top: int = 5) -> list[Answer]: ...  # type: ignore[overload-overlap]
    @overload
    def answer(
        self, image: Picture | Regions, question: Sequence[str], top: int = 5
    ) -> list[list[Answer]]: ...
    def answer(
        self, image: Picture | Regions, question: str | Sequence[str], top: int = 5
    ) -> list[Answer] | list[list[Answer]]:
        """The `top` answers, best first; for several questions, such a list for each.

        `image` is a path, an open file, a PIL image, an RGB array, or what `stored_regions` gave.
        """
        if top < 1:
            raise UserError(f"Ask for at least one answer, not {top}.")
        questions = [question] if isinstance(question, str) else list(question)
        if not questions:
            return []
        (logits, _), scores = self.outputs(image, questions)
        names, best = self.spec.vocabulary.answers, np.argsort(-logits, stable=True)[:, :top]
        ranked = [
            [Answer(names[i], float(row[i])) for i in order]
            for row, order in zip(scores, best, strict=True)
        ]
        return ranked[0] if isinstance(question, str) else ranked

    def outputs(
        self, image: Picture | Regions, questions: Sequence[str]
    ) -> tuple[Output, Float[np.ndarray, "Q A"]]:
        """Each question's logits and internals, such as attention, and every answer's score."""
        rows, count = self.encode(questions), len(questions)
        regions = image if isinstance(image, Regions) else self.regions(image)
        size = 1 if count == 1 else QUESTIONS_AT_ONCE
        pieces = [
            self._respond(rows.take((start + np.arange(size)) % count), regions)
            for start in range(0, count, size)
        ]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *pieces)

    def regions(self, picture: Picture) -> Regions:
        """What `uvqa extract` would store. Recent pictures are known again by their content."""
        extraction, run = self._extraction
        fitted, digest = extraction.fit(picture), hashlib.sha256()
        for array in jax.tree.leaves(fitted):
            digest.update(array.data)
        if not (regions := self._remembered.pop(digest.digest(), None)):
            features, boxes = jax.device_get(run([fitted]))
            regions = Regions(features, boxes, np.ones(boxes.shape[:2], bool))
        self._remembered[digest.digest()] = regions
        if len(self._remembered) > REMEMBERED_PICTURES:
            self._remembered.popitem(last=False)
        return regions

    def stored_regions(
        self, image_id: str | int, dataset: str | None = None, data_dir: Path | None = None
    ) -> Regions:
        """The prepared features of an image in a dataset: by default, those trained on."""
        examples = []
        for name in [dataset] if dataset else self.metadata.config["dataset"].split("+"):
            data = find_dataset(name, data_dir, Path(self.metadata.data_dir))
            store = open_matching_store(data, self.spec.extractor, self.metadata.config["features"])
            # A store also keeps the pictures that a user has since replaced under the same name.
            keys = _own_keys(data) if data.has_own_pictures else {key: key for key in store.rows}
            for given in (str(image_id), Path(str(image_id)).stem):
                if given in keys and (key := keys[given]) in store.rows:
                    _check_unchanged(data, key)
                    return store.read([store.rows[key]], store.counts.max())
            examples.append(f"{name} has ids like {min(keys, default='none')}")
        raise UserError(f"There are no features for image {image_id}: {'; '.join(examples)}.")

    def caveats(self, question: str) -> list[str]:
        """What of a question the model cannot read."""
        vocabulary = self.spec.vocabulary
        words, notes = vocabulary.tokenizer.split(question), []
        if unknown := dict.fromkeys(word for word in words if word not in vocabulary.word_ids):
            notes.append(f"never seen in training: {', '.join(unknown)}")
        if len(words) > vocabulary.max_tokens:
            notes.append(f"only the first {vocabulary.max_tokens} tokens are read")
        return notes

    def encode(self, questions: Sequence[str]) -> Rows:
        vocabulary = self.spec.vocabulary
        for text in questions:
            if not isinstance(text, str):
                raise UserError(f"A question must be text, not {type(text).__name__}.")
            if len(text) > MAX_CHARACTERS or not vocabulary.tokenizer.split(text):
                raise UserError(
                    f"A question needs a word, and {MAX_CHARACTERS:,} characters at most."
                )
        return vocabulary.encode_texts(questions)

    @functools.cached_property
    def _extraction(self) -> tuple[Extraction, Runner]:
        extractor = self.spec.extractor
        if not self.sees_pixels:
            raise UserError(
                f"This run takes {extractor.kind} features, which cannot be computed from pixels. "
                "Name a prepared image with --image_id ID, or in Python with stored_regions(ID)."
            )
        try:
            extraction = Extraction.matching(extractor, self._origin)
        except UserError as error:
            raise UserError(
                f"{error}\nSay where this run's {extractor.kind} weights are now with --from PATH, "
                "or in Python with load(RUN, extractor_from=PATH)."
            ) from error
        return extraction, extraction.on([self._device])


def _own_keys(dataset: Dataset) -> dict[str, str]:
    """The keys of a user's pictures, by themselves and by their paths."""
    tables = (load_table(dataset, split, WORDS) for split in dataset.splits)
    keys = [key for table in tables for key in table.images.names]
    return {name: key for key in keys for name in (key.rpartition("@")[0], key)}


def _check_unchanged(dataset: Dataset, key: str) -> None:
    path = Path(dataset.source, key.rpartition("@")[0])
    if dataset.has_own_pictures and path.is_file():
        with path.open("rb") as file:
            if not hashlib.file_digest(file, "sha256").hexdigest().startswith(content_of(key)):
                raise UserError(
                    f"{path} has changed since it was prepared. Ask about the file itself, or run "
                    "`uvqa prepare` again."
                )
