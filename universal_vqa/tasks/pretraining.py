"""The Encoder's three pre-training tasks: section 4.3 of the zero-shot paper."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.data.sampler import StepRandom
from universal_vqa.data.vocabulary import Rows
from universal_vqa.models.encoder import MASK, Encoder, Patches, Text

MASKED_SHARE = 0.15
NEGATIVE_TRIES = 8
Losses = Float[Array, " B"]


class Cloze(NamedTuple):
    """Text with some tokens hidden."""

    tokens: Int[np.ndarray, "B T"]
    lengths: Int[np.ndarray, " B"]
    slots: Int[np.ndarray, "B S"]
    hidden: Int[np.ndarray, "B S"]  # the tokens that belong there
    used: Bool[np.ndarray, "B S"]

    def loss(self, model: Encoder, patches: Patches) -> Losses:
        tokens, lengths, slots, hidden, used = map(jnp.asarray, self)
        logits = model.mlm_logits(Text(tokens, lengths), slots, patches)
        return optax.softmax_cross_entropy_with_integer_labels(logits, hidden).mean(1, where=used)


class Pairing(NamedTuple):
    """Captions, some of which describe another image."""

    tokens: Int[np.ndarray, "B T"]
    lengths: Int[np.ndarray, " B"]
    matches: Bool[np.ndarray, " B"]

    def loss(self, model: Encoder, patches: Patches) -> Losses:
        tokens, lengths, matches = map(jnp.asarray, self)
        logits = model.itm_logits(Text(tokens, lengths), patches)
        return optax.softmax_cross_entropy_with_integer_labels(logits, matches.astype(jnp.int32))


def masked_captions(captions: Rows, rng: StepRandom) -> Cloze:
    """MLM: 15% of each caption's tokens, and at least one."""
    tokens, lengths = captions.tokens, captions.lengths
    counts = np.ceil(MASKED_SHARE * np.append(lengths, [tokens.shape[1]]) - 0.5).clip(1).astype(int)
    noise = rng.uniform(tokens.shape[1]) + (np.arange(tokens.shape[1]) >= lengths[:, None])
    slots = noise.argsort(1)[:, : counts[-1]].astype(np.int32)
    return _hide(tokens, lengths, slots, np.arange(counts[-1]) < counts[:-1, None])


def masked_answers(questions: Rows, answers: Rows) -> Cloze:
    """MQA: the question, then a mask for each token of its answer."""
    width = answers.tokens.shape[1]
    slots = questions.lengths[:, None] + np.arange(width, dtype=np.int32)
    tokens = np.pad(questions.tokens, ((0, 0), (0, width)))
    np.put_along_axis(tokens, slots, answers.tokens, 1)
    used = np.arange(width) < answers.lengths[:, None]
    return _hide(tokens, questions.lengths + answers.lengths, slots, used)


def pair_with_others(
    own: Int[np.ndarray, " B"], objects: Int[np.ndarray, " Q"], rng: StepRandom
) -> Int[np.ndarray, " B"]:
    """ITM: half of the examples `own`, and in the place of the rest some about other objects."""
    tries = (rng.uniform(NEGATIVE_TRIES) * len(objects)).astype(int)
    differs = objects[tries] != objects[own, None]
    others = tries[np.arange(len(own)), differs.argmax(1)]
    return np.where(differs.any(1) & (rng.uniform() < 0.5), others, own)


def _hide(tokens: np.ndarray, lengths: np.ndarray, slots: np.ndarray, used: np.ndarray) -> Cloze:
    hidden, tokens = np.take_along_axis(tokens, slots, 1), tokens.copy()
    np.put_along_axis(tokens, slots, np.where(used, MASK, hidden), 1)
    return Cloze(tokens, lengths, slots, hidden, used)
