"""Asking a trained run or a pretrained model about pictures."""

import collections
import concurrent.futures
import functools
import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from universal_vqa.checkpoints.calibration import confidences
from universal_vqa.checkpoints.published import open_model
from universal_vqa.checkpoints.specs import Ranking
from universal_vqa.data.catalog import Dataset, find_dataset
from universal_vqa.data.examples import open_matching_store
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.question import MAX_CHARACTERS, content_of, name_of
from universal_vqa.data.table import load_table
from universal_vqa.data.vocabulary import Rows
from universal_vqa.errors import UserError
from universal_vqa.inference.extraction import Extraction, Runner, is_from_pixels
from universal_vqa.layers.precision import activation_type, products_in
from universal_vqa.layers.weight_norm import assume_norms, measure_norms
from universal_vqa.models.interface import Output
from universal_vqa.text.tokenizer import WORDS
from universal_vqa.vision.interface import are_present
from universal_vqa.vision.pictures import Picture

QUESTIONS_AT_ONCE = 8  # or a single one: those two shapes are all that ever compiles
USUAL_TOP = 5  # fewer are cut from this many, so that they compile nothing new
REMEMBERED_PICTURES = 64
DECODED_AHEAD = 4

Image = Picture | bytes | Regions


class Answer(NamedTuple("Scored", [("answer", str), ("score", float)])):
    """It unpacks as `answer, score`.

    Attributes:
        score: The model's own, from 0 to 1. It ranks the answers, and is no chance of being right.
        confidence: That chance, for the first answer of a calibrated run. Otherwise None.
    """

    confidence: float | None = None

    def __repr__(self) -> str:
        text = super().__repr__()
        return text if self.confidence is None else f"{text[:-1]}, confidence={self.confidence})"


class Predictor:
    """A run's best checkpoint or a pretrained model, with the extractor that makes its features."""

    def __init__(self, run: str | os.PathLike, extractor_from: str | os.PathLike = ""):
        checkpoint = open_model(Path(run).expanduser())
        self.metadata, self.spec = checkpoint.metadata, checkpoint.spec
        self.model_def, self.calibration = checkpoint.model_def, checkpoint.calibration
        self._origin = str(extractor_from) if checkpoint.step else ""  # a published one is its own
        self._device, self._remembered = jax.local_devices()[0], dict[bytes, Regions]()
        self._precision = precision = self.metadata.config["runtime"]["precision"]
        self.arrays = jax.device_put(checkpoint.weights.evaluated, self._device)
        frozen = self.spec.read_frozen(precision, self._origin)
        spec, model_def, dtype = self.spec, self.model_def, activation_type(precision)

        def respond(
            constants: Any, rows: Rows, each: list[Regions], top: int, choices: Array | None
        ) -> Ranking:
            arrays, frozen, norms = constants
            assume_norms(model := model_def.build(arrays), norms)
            model = spec.assemble(model, frozen, precision)
            batch = spec.batch(rows, jax.tree.map(lambda *x: jnp.concatenate(x), *each), dtype)
            if choices is None:
                return spec.rank(model, batch, top)
            logits = spec.weigh(model, batch, choices)
            scores, order = jax.lax.top_k(jax.nn.softmax(logits), len(choices))
            return Ranking(order, scores, Output(logits))

        norms = jax.jit(lambda arrays: measure_norms(model_def.build(arrays)))(self.arrays)
        self._constants = self.arrays, frozen, norms
        self._respond = jax.jit(respond, static_argnames="top")

    @property
    def module(self) -> nnx.Module:
        """The trained network as a Flax module of its own, in evaluation mode."""
        model = self.model_def.build(self.arrays)
        return self.spec.assemble(model, self._constants[1], self._precision)

    @property
    def identity(self) -> str:
        """The digest of all that decides its answers."""
        digest = hashlib.sha256(repr((self.spec.extractor, self.calibration)).encode())
        for _, array in sorted(self.arrays.items()):
            digest.update(np.asarray(array).tobytes())
        return digest.hexdigest()

    @property
    def sees_pixels(self) -> bool:
        return is_from_pixels(self.spec.extractor.kind)

    def answer(
        self,
        image: Image | Iterable[Image],
        question: str | Sequence[str],
        top: int = USUAL_TOP,
        choices: Sequence[str] = (),
    ) -> list[Any]:
        """The `top` answers, best first. For several questions there is such a list for each, and
        for several images, all that for each.

        Args:
            image: A path, bytes, an open file, a PIL image, an RGB array, what `stored_regions`
                gave, or a list of those.
            question: One, or a list.
            top: How many answers to give at most.
            choices: The only answers allowed. Their scores then sum to 1.
        """
        is_one = not isinstance(image, Iterable) or isinstance(image, str | bytes | Regions)
        is_one = is_one or hasattr(image, "read") or hasattr(image, "__array__")
        images: list[Any] = [image] if is_one else list(image)  # type: ignore[arg-type]
        questions = [question] if isinstance(question, str) else list(question)
        self.check(questions)
        replies, found = self.answer_each(((i, questions) for i in images), top, choices), []
        for _ in images:
            ranked = list(itertools.islice(replies, len(questions)))
            if ranked and isinstance(ranked[0], UserError):
                raise ranked[0]
            found.append(ranked[0] if isinstance(question, str) else ranked)
        return found[0] if is_one else found  # type: ignore[return-value]

    def answer_each(
        self,
        asked: Iterable[tuple[Image, Sequence[str]]],
        top: int = USUAL_TOP,
        choices: Sequence[str] = (),
    ) -> Iterator[list[Answer] | UserError]:
        """For each question about each image in turn, its answers, or why the image is unreadable.

        Questions about different images share a batch, and memory does not grow with their number.
        """
        if top < 1:
            raise UserError(f"Ask for at least one answer, not {top}.")
        choices = list(dict.fromkeys(choices)) if not isinstance(choices, str) else [choices]
        return self._replies(
            asked, top, choices, self._encode_choices(choices) if choices else None
        )

    def outputs(
        self, image: Image, questions: Sequence[str]
    ) -> tuple[Output, Float[np.ndarray, "Q A"]]:
        """Each question's logits and internals, such as attention, and every answer's score. BLIP
        has no list of answers, so those are of its five best."""
        regions = image if isinstance(image, Regions) else self.regions(image)
        rows, count = self.spec.trim(self.encode(questions), exact=False), len(questions)
        starts = range(0, count, QUESTIONS_AT_ONCE)
        batches = (rows.take(np.arange(count)[s : s + QUESTIONS_AT_ONCE]) for s in starts)
        pieces = [self._rank(b, [regions] * len(b.tokens), USUAL_TOP, None).output for b in batches]
        output = jax.tree.map(lambda *parts: np.concatenate(parts), *pieces)
        return output, np.asarray(self.spec.scores(output.logits))

    def regions(self, picture: Picture | bytes) -> Regions:
        """What `uvqa extract` would store. Recent pictures are known again by their content."""
        return self._extract(self._extraction[0].fit(picture))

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

    def check(self, questions: Iterable[str]) -> None:
        vocabulary = self.spec.vocabulary
        for text in questions:
            if not isinstance(text, str):
                raise UserError(f"A question must be text, not {type(text).__name__}.")
            if len(text) > MAX_CHARACTERS:
                raise UserError(
                    f"That question has {len(text):,} characters. The limit is {MAX_CHARACTERS:,}."
                )
            if not vocabulary.tokenizer.split(text):
                raise UserError("A question needs a word.")

    def encode(self, questions: Sequence[str]) -> Rows:
        self.check(questions)
        return self.spec.vocabulary.encode_texts(questions)

    def _encode_choices(self, choices: Sequence[str]) -> np.ndarray:
        for choice in choices:
            if not isinstance(choice, str) or not choice.strip():
                raise UserError(f"A choice must be text with a word in it, not {choice!r}.")
        encoded = self.spec.encode_answers(choices)
        if len(np.unique(encoded, axis=0)) < len(choices):
            raise UserError(f"The model cannot tell all of these apart: {', '.join(choices)}.")
        return encoded

    def _replies(
        self,
        asked: Iterable[tuple[Image, Sequence[str]]],
        top: int,
        choices: Sequence[str],
        encoded: np.ndarray | None,
    ) -> Iterator[list[Answer] | UserError]:
        spell = choices.__getitem__ if choices else self.spec.spell
        beams = 1 if top == 1 or choices else max(top, USUAL_TOP)
        pairs = ((seen, text) for seen, texts in self._seen(asked) for text in texts)
        while batch := list(itertools.islice(pairs, QUESTIONS_AT_ONCE)):
            if able := [(seen, text) for seen, text in batch if isinstance(seen, Regions)]:
                rows = self.spec.trim(self.encode([text for _, text in able]), exact=False)
                answers, scores, _ = self._rank(rows, [seen for seen, _ in able], beams, encoded)
                sure = confidences(self.calibration, self.spec, rows, np.asarray(scores[:, 0]))
                ranked = zip(
                    np.asarray(answers)[:, :top], scores.tolist(), sure.tolist(), strict=True
                )
            for seen, _ in batch:
                if isinstance(seen, UserError):
                    yield seen
                    continue
                best, weights, confidence = next(ranked)
                reply = [Answer(spell(a), score) for a, score in zip(best, weights, strict=False)]
                if self.calibration and not choices:
                    reply[0].confidence = confidence
                yield reply

    def _rank(
        self, rows: Rows, each: Sequence[Regions], top: int, choices: np.ndarray | None
    ) -> Ranking:
        """Of one batch, with an image's regions for each row."""
        count = len(each)
        filled = np.arange(1 if count == 1 else QUESTIONS_AT_ONCE) % count
        regions = [each[i] for i in filled.tolist()]
        with products_in(activation_type(self._precision)):
            found = self._respond(self._constants, rows.take(filled), regions, top, choices)
        return jax.tree.map(lambda x: np.asarray(x)[:count], found)

    def _seen(
        self, asked: Iterable[tuple[Image, Sequence[str]]]
    ) -> Iterator[tuple[Regions | UserError, Sequence[str]]]:
        """Threads decode the next few pictures meanwhile."""
        waiting, rest = collections.deque[tuple[Any, Sequence[str]]](), iter(asked)
        with concurrent.futures.ThreadPoolExecutor(DECODED_AHEAD) as pool:
            while True:
                for image, texts in itertools.islice(rest, DECODED_AHEAD - len(waiting)):
                    if isinstance(image, Regions):
                        waiting.append((image, texts))
                    else:
                        waiting.append((pool.submit(self._extraction[0].fit, image), texts))
                if not waiting:
                    return
                seen, texts = waiting.popleft()
                try:
                    seen = seen if isinstance(seen, Regions) else self._extract(seen.result())
                except UserError as error:
                    seen = error
                yield seen, texts

    def _extract(self, fitted: Any) -> Regions:
        digest = hashlib.sha256()
        for array in jax.tree.leaves(fitted):
            digest.update(array.data)
        if not (regions := self._remembered.pop(digest.digest(), None)):
            features, boxes = jax.device_get(self._extraction[1]([fitted]))
            kept = are_present(boxes)[..., None]  # the rest are padding, so that one shape compiles
            regions = Regions(features * kept, boxes * kept, kept[..., 0])
        self._remembered[digest.digest()] = regions
        if len(self._remembered) > REMEMBERED_PICTURES:
            del self._remembered[next(iter(self._remembered))]
        return regions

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
    return {name: key for key in keys for name in (name_of(key), key)}


def _check_unchanged(dataset: Dataset, key: str) -> None:
    path = Path(dataset.source, name_of(key))
    if dataset.has_own_pictures and path.is_file():
        with path.open("rb") as file:
            if not hashlib.file_digest(file, "sha256").hexdigest().startswith(content_of(key)):
                raise UserError(
                    f"{path} has changed since it was prepared. Ask about the file itself, or run "
                    "`uvqa prepare` again."
                )
