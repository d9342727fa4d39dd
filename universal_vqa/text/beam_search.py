"""BLIP's likeliest answers, with the keys and values of earlier tokens cached.

The G beams of a question share one cache, in which each sees the slots of its own ancestors. So
choosing among beams moves a mask, and no keys.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.layers.pretrained import Memory
from universal_vqa.models.blip import PADDING, Blip, Reading


class Beams(NamedTuple):
    tokens: Int[Array, "B G 1+L"]  # the start, those written, then padding
    log_probability: Float[Array, "B G"]
    ended: Bool[Array, "B G"]
    visible: Bool[Array, "B G L*G"]


def search(
    model: Blip, reading: Reading, beams: int, length: int
) -> tuple[Int[Array, "B G L"], Float[Array, "B G"]]:
    """Answers and their log probabilities. The first takes the likeliest token at every step, so
    it is the same for any number of beams. The others follow by probability."""
    questions, end = len(reading.mask), model.settings.end
    rows = jnp.arange(questions)[:, None]

    def step(carry: tuple[Array, Beams, list[Memory]]) -> tuple[Array, Beams, list[Memory]]:
        place, (tokens, so_far, ended, visible), past = carry
        visible = visible.at[:, jnp.arange(beams), place * beams + jnp.arange(beams)].set(True)
        logits, past = model.decode(
            reading, tokens[..., place], place, visible, past, place * beams
        )
        following = jax.nn.log_softmax(logits).reshape(questions * beams, -1)
        gains, words = (x.reshape(questions, beams, -1) for x in jax.lax.top_k(following, beams))
        # An answer that has ended has one continuation, which is free.
        gains = jnp.where(ended[..., None], jnp.log(jnp.arange(beams) == 0), gains)
        totals = (so_far[..., None] + gains).reshape(questions, -1)
        _, chosen = jax.lax.top_k(totals.at[:, 0].set(jnp.inf), beams)
        parents = rows, chosen // beams
        words = jnp.where(ended[parents], PADDING, words.reshape(questions, -1)[rows, chosen])
        tokens = tokens[parents].at[..., place + 1].set(words)
        ended = ended[parents] | (words == end)
        return place + 1, Beams(tokens, totals[rows, chosen], ended, visible[parents]), past

    shape = questions, beams
    start = Beams(
        jnp.full((*shape, 1 + length), PADDING).at[..., 0].set(model.settings.answer_start),
        jnp.full(shape, -jnp.inf).at[:, 0].set(0),
        jnp.zeros(shape, bool),
        jnp.zeros((*shape, length * beams), bool),
    )
    _, found, _ = jax.lax.while_loop(
        lambda carry: (carry[0] < length) & ~carry[1].ended.all(),
        step,
        (jnp.int32(0), start, model.empty_past(questions, length * beams)),
    )
    return found.tokens[..., 1:], found.log_probability
