"""Training the Matcher, from labels or from captions.

Beside its data it has the frozen meanings of words and answers, and the primer. It learns the
primer before the first step, and rehearses it at each, or it would unlearn every answer that the
data lacks.
"""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from universal_vqa.data import sub_phrases
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.sampler import Indices, StepRandom
from universal_vqa.data.vocabulary import Rows, Vocabulary, commonest
from universal_vqa.errors import UserError
from universal_vqa.layers.state import Arrays, ModelDef
from universal_vqa.layers.words import RESERVED_ROWS
from universal_vqa.models.matcher import SENSE_WIDTH, Matcher, side_code, unit
from universal_vqa.scoring.normalised import normalised
from universal_vqa.tasks.answering import Answering, answering, fine_tuning
from universal_vqa.tasks.answering_data import TrainingData
from universal_vqa.tasks.meanings import Meanings, interpolate
from universal_vqa.tasks.task import Setup, Task
from universal_vqa.tasks.zero_shot import ZeroShot, answer_phrases, zero_shot
from universal_vqa.text import primer

COMMON_WORDS = 12_000
MEASURED_IMAGES = 512
LESSONS, LESSONS_AT_ONCE, PRIMING_RATE = 16_384, 64, 1e-2
UNLISTED = 0.02  # the share of a kind that goes to the answers outside it
ASSENT = {"yes": 1, "no": -1}


class Aligned(Answering):
    def __init__(self, setup: Setup, data: TrainingData, *more: Any):
        self.root, spec = setup.root, data.metadata.spec
        if spec.extractor.kind != "siglip":
            raise UserError(
                f"The Matcher needs features that share a space with text, not "
                f"{spec.extractor.kind}. Run `uvqa extract NAME --features siglip`, and add "
                "--config.features=siglip."
            )
        lessons = primer.lessons(LESSONS if setup.config.priming_steps else 0)
        self.data = data
        if not setup.resumed:
            vocabulary = self._widened(spec.vocabulary, lessons, setup)
            data.metadata.model = dataclasses.replace(spec, vocabulary=vocabulary)
        super().__init__(setup, data, *more)
        self.lessons = encode_lessons(lessons, self.spec.vocabulary) if lessons else None

    def own_answers(self, listed: Sequence[str], setup: Setup) -> Sequence[str]:
        return listed

    def pretrained(self, fresh: Arrays) -> Arrays:
        config, images = self.config, self.examples.region_shape[0]
        sample = self.examples.regions(np.arange(0, images, -(-images // MEASURED_IMAGES)))
        arrays = fresh | Answering.pretrained(self, fresh)  # without the priors of captions
        arrays |= frozen_arrays(self._meanings, self.spec.vocabulary, self.spec.visible(sample))
        if self.lessons:
            arrays["first_priors"] = first_priors(self.spec.vocabulary, config.network.kinds)
        if self.lessons and not config.init_from:
            arrays |= primed(self.model_def, arrays, self.lessons, config.priming_steps)
        return arrays

    def collate(self, rows: Indices, rng: StepRandom) -> Any:
        batch = super().collate(rows, rng)
        return batch, self.lessons and self.lessons.take((rng.uniform() * LESSONS).astype(int))

    def loss_and_metrics(
        self, model: Matcher, constants: Regions | None, batch: Any
    ) -> dict[str, Float[Array, " B"]]:
        questions, lessons = batch
        metrics = super().loss_and_metrics(model, constants, questions)
        return metrics | {"loss": metrics["loss"] + (lesson_loss(model, lessons) if lessons else 0)}

    @functools.cached_property
    def _meanings(self) -> Meanings:
        return Meanings(self.data.metadata.spec.extractor, self.root)

    def _widened(
        self, own: Vocabulary, lessons: Sequence[primer.Lesson], setup: Setup
    ) -> Vocabulary:
        """With words and answers that the data lacks. Its own spelling of an answer stands."""
        answers = self.own_answers(own.answers, setup)
        spelled = set(map(normalised, answers))
        answers = [
            *answers,
            *(a for a in primer.answers() if lessons and normalised(a) not in spelled),
        ]
        texts = (*answers, *(lesson.question for lesson in lessons))
        words = [*own.words, *(word for text in texts for word in own.tokenizer.split(text))]
        words = list(dict.fromkeys([*words, *self._meanings.common_words(COMMON_WORDS)]))
        longest = setup.config.max_tokens
        return dataclasses.replace(own, words=words, answers=answers, max_tokens=longest)


class AlignedZeroShot(Aligned, ZeroShot):
    """People answer in a word or two, so it learns only the head of each phrase."""

    def own_answers(self, listed: Sequence[str], setup: Setup) -> Sequence[str]:
        phrases, known = answer_phrases(self.data.parts), set(primer.answers())
        heads = [sub_phrases.head_of(phrase, known) for phrase in phrases.names]
        counts = collections.Counter(heads[code] for code in phrases.codes.tolist())
        inherited = self.data.parent.spec.vocabulary.answers if self.data.parent else ()
        own = commonest(counts, most=setup.config.max_answers or None)
        return list(dict.fromkeys([*(() if setup.config.new_head else inherited), *own]))

    def targets_of(self, phrases: Sequence[str]) -> sub_phrases.Targets:
        ids = self.spec.vocabulary.answer_ids
        found = np.array([[ids.get(sub_phrases.head_of(p, ids), -1)] for p in phrases], np.int32)
        return sub_phrases.Targets(found.clip(0), (found >= 0).astype(np.float32))


ALIGNED_TASKS: dict[str, Callable[[Setup], Task]] = {
    "answering": functools.partial(answering, kind=Aligned),
    "fine_tuning": functools.partial(fine_tuning, kind=Aligned),
    "zero_shot": functools.partial(zero_shot, kind=AlignedZeroShot),
}


def frozen_arrays(meanings: Meanings, vocabulary: Vocabulary, sample: Regions) -> Arrays:
    """The Matcher's, such that a match with the regions of `sample` has mean 0 and variance 1."""
    regions = np.asarray(unit(sample.features[sample.mask].astype(np.float32)))
    sides = np.asarray(side_code(sample.boxes[sample.mask]))
    usual = np.linalg.lstsq(sides, regions, rcond=1e-4)[0]
    answers = np.asarray(unit(jnp.asarray(meanings.of_answers(vocabulary.answers))))
    answers = answers - answers.mean(0)
    answers /= ((regions - sides @ usual)[::7] @ answers.T).std() + 1e-6

    senses = meanings.senses([*vocabulary.answers, *vocabulary.words])
    senses = (senses - senses.mean(0)) / (senses.std(0) + 1e-6)
    known, asked = np.split(np.asarray(unit(senses)), [len(answers)])
    words, senses = interpolate(asked, known, answers), senses[len(answers) :, :SENSE_WIDTH]
    words[:RESERVED_ROWS] = senses[:RESERVED_ROWS] = 0
    senses = np.pad(senses, [(0, 0), (0, SENSE_WIDTH - senses.shape[1])])
    stems = [stem(text) for text in (*vocabulary.answers, *vocabulary.words)]
    numbers = np.unique(stems, return_inverse=True)[1].astype(np.float32)
    return {
        "answer_stems": numbers[: len(answers)],
        "stems": numbers[len(answers) :],
        "senses": senses.astype(np.float16),
        "word_meanings": words.astype(np.float16),
        "answer_meanings": answers.T,
        "assent": np.array([ASSENT.get(normalised(a), 0) for a in vocabulary.answers], np.float32),
        "usual": usual,
    }


def stem(text: str) -> str:
    """Of its last word, without an ending that may be a plural's."""
    return re.sub(r"(?<=\w\w)[es]+$", "", text.rpartition(" ")[2])


def first_priors(vocabulary: Vocabulary, kinds: int) -> Float[np.ndarray, "K A"]:
    """The primer's kinds, as logits. The other kinds start even, and are the data's to fill."""
    ids, shares = _answer_ids(vocabulary), np.zeros((kinds, len(vocabulary.answers)), np.float32)
    for row, kind in zip(shares, primer.kinds(), strict=False):
        for answer, share in kind.items():
            row[ids[normalised(answer)]] += share
    return np.log(shares + UNLISTED / len(ids))


def _answer_ids(vocabulary: Vocabulary) -> dict[str, int]:
    return {normalised(answer): i for i, answer in reversed(list(enumerate(vocabulary.answers)))}


def encode_lessons(lessons: Sequence[primer.Lesson], vocabulary: Vocabulary) -> Rows:
    ids = _answer_ids(vocabulary)
    answers = np.array([[ids[normalised(lesson.answer)]] for lesson in lessons], np.int32)
    rows = vocabulary.encode_texts(lesson.question for lesson in lessons)
    return rows._replace(tokens=rows.tokens[:, : rows.lengths.max()], answers=answers)


def lesson_loss(model: Matcher, lessons: Rows) -> Float[Array, " B"]:
    mask = jnp.arange(lessons.tokens.shape[1]) < lessons.lengths[:, None]
    logits = model.read(jnp.asarray(lessons.tokens), mask).expected
    return optax.softmax_cross_entropy_with_integer_labels(logits, lessons.answers[:, 0])


def primed(model_def: ModelDef, arrays: Arrays, lessons: Rows, steps: int) -> Arrays:
    """The parameters after that many steps on the primer, which are the same for any dataset."""
    optimizer = optax.adam(optax.cosine_decay_schedule(PRIMING_RATE, steps))
    params, stats = (
        {name: arrays[name] for name in each} for each in (model_def.params, model_def.stats)
    )

    @jax.jit
    def step(params: Arrays, state: Any, stats: Arrays, batch: Rows, seeds: Array) -> Any:
        def loss(params: Arrays) -> Float[Array, ""]:
            return lesson_loss(model_def.build(params | stats, seeds), batch).mean()

        updates, state = optimizer.update(jax.grad(loss)(params), state)
        return optax.apply_updates(params, updates), state

    state, stats = jax.jit(optimizer.init)(params), jax.device_put(stats)
    for places in np.arange(steps * LESSONS_AT_ONCE, dtype=np.uint32).reshape(steps, -1):
        params, state = step(params, state, stats, lessons.take(places % LESSONS), places)
    return params
