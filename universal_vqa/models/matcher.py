"""The Matcher: ours, for features that share a space with text. It is in neither paper.

    match[t, n] = meaning(word t) . region n            frozen, in standard deviations
    glimpse g   = regions, weighted by softmax_n(sum_t focus[t, g] match[t, n] + zoom[g] side[n])
    logit[a]    = log sum_k kind[k] prior[k, a]         what the wording alone suggests
                + sum_t echo[t] (word t names a)        few questions hold their own answer
                + meaning(a) . sum_g trust[g] glimpse g
                + log sigmoid(± sum_t claim[t] found[t])     for yes and no

A small network reads the question, and gives `kind`, `echo`, `focus`, `zoom`, `trust` and `claim`.
It chooses among kinds of answer and never among answers, and nothing that it learns is multiplied
with a region's features. So it cannot learn a few hundred pictures by heart, and what it learns of
one word or answer holds for those that training never had.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from universal_vqa.layers.attention import masked_softmax
from universal_vqa.layers.dropout import Dropout
from universal_vqa.layers.linear import Linear
from universal_vqa.layers.precision import upcast
from universal_vqa.models.interface import Batch, Output, Sizes

SENSE_WIDTH = 256
# The glimpses start as the whole picture, all its parts alike, and the parts that the words name.
ZOOM, FOCUS, TRUST = (10.0, 0.0, 0.0), (0.0, 0.0, 1.0), (0.5, 0.5, 0.5)
GLIMPSES = len(ZOOM)
ECHO = -3.0  # at the start
PACE = 3.0  # of the priors and the echo, which have far to move, against other weights


class Frozen(nnx.Variable):
    """Filled in before training, and stored with the run."""


class Reading(NamedTuple):
    gates: Float[Array, "B T G+2"]  # for each word
    question: Float[Array, "B H"]
    expected: Float[Array, "B A"]  # the logits before it has looked


class Matcher(nnx.Module):
    def __init__(
        self,
        sizes: Sizes,
        *,
        width: int = 128,
        kinds: int = 128,
        dropout: float = 0.2,
        rngs: nnx.Rngs,
    ):
        self.senses = Frozen(jnp.zeros((sizes.words, SENSE_WIDTH), jnp.float16))
        self.word_meanings = Frozen(jnp.zeros((sizes.words, sizes.features), jnp.float16))
        self.answer_meanings = Frozen(jnp.zeros((sizes.features, sizes.answers)))
        self.stems = Frozen(jnp.zeros(sizes.words))  # one number for "dog" and "dogs"
        self.answer_stems = Frozen(jnp.full(sizes.answers, -1.0))  # of their last words
        self.first_priors = Frozen(jnp.zeros((kinds, sizes.answers)))
        self.assent = Frozen(jnp.zeros(sizes.answers))  # 1 for yes, and -1 for no
        self.usual = Frozen(jnp.zeros((3, sizes.features)))  # the mean region, by `side_code`

        self.dropout = Dropout(dropout, rngs=rngs)
        self.embed = Linear(SENSE_WIDTH, width // 2, rngs=rngs)
        self.phrases = Linear([width // 2] * 3 + [1], width, rngs=rngs)
        self.summary = Linear(width, width, rngs=rngs)
        self.kind = Linear(width, kinds, rngs=rngs)
        self.priors = nnx.Param(0.01 * jax.random.normal(rngs.params(), (kinds, sizes.answers)))
        self.word_gates = Linear([width, width], GLIMPSES + 2, bound=1e-3, rngs=rngs)
        self.question_gates = Linear(width, 2 * GLIMPSES + 1, bound=1e-3, rngs=rngs)
        self.finding = Linear([GLIMPSES + 1], 1, bound=1e-3, rngs=rngs)

    def __call__(self, batch: Batch) -> Output:
        mask = batch.token_mask
        gates, question, expected = self.read(batch.tokens, mask)
        focus = (gates[..., :GLIMPSES] + jnp.array(FOCUS)) * mask[..., None]
        claim = jax.nn.softplus(gates[..., -1]) * mask
        zoom, trust, lean = jnp.split(self.question_gates(question), [GLIMPSES, 2 * GLIMPSES], 1)
        zoom, trust = zoom + jnp.array(ZOOM), trust + jnp.array(TRUST)

        sides = side_code(batch.boxes)
        regions = unit(upcast(batch.regions)) - sides @ self.usual[...]
        match = upcast(self.word_meanings[batch.tokens]) @ regions.mT  # [B, T, N]
        scores = focus.mT @ match + zoom[..., None] * sides[:, None, :, 1]
        attention = masked_softmax(scores, batch.region_mask[:, None])  # [B, G, N]

        seen = (trust[:, None] @ attention @ regions)[:, 0]
        best = match.max(2, where=batch.region_mask[:, None], initial=-jnp.inf, keepdims=True)
        evidence = jnp.concatenate([match @ attention.mT, best], 2)
        found = jnp.tanh((evidence.mean(2) + self.finding(evidence)[..., 0]) / 2 - 0.5)
        verdict = (claim * found).sum(1, keepdims=True) + lean

        assent = jax.nn.log_sigmoid(2 * verdict * self.assent[...]) + jnp.log(2)  # 0 for the others
        logits = expected + seen @ self.answer_meanings[...] + assent
        return Output(logits, {"region_attention": attention[:, -1:]})

    def read(self, tokens: Int[Array, "B T"], mask: Bool[Array, "B T"]) -> Reading:
        x = self.embed(upcast(self.senses[tokens])) * mask[..., None]
        x = jnp.pad(x, [(0, 0), (1, 1), (0, 0)])
        earliness = jnp.broadcast_to(2.0 ** (2 - jnp.arange(mask.shape[1])), mask.shape)[..., None]
        words = jax.nn.relu(self.phrases(x[:, :-2], x[:, 1:-1], x[:, 2:], earliness))
        words *= mask[..., None]
        question = self.dropout(jax.nn.relu(self.summary(self.dropout(words.max(1)))))
        gates = self.word_gates(words, question)

        priors = jax.nn.softmax(self.first_priors[...] + PACE * self.priors[...])
        expected = jnp.log(jax.nn.softmax(self.kind(question)) @ priors)
        names = self.stems[tokens][..., None] == self.answer_stems[...]  # [B, T, A]
        echo = (PACE * gates[..., -2] + ECHO) * mask
        return Reading(gates, question, expected + (echo[..., None] * names).sum(1))


def side_code(boxes: Float[Array, "... 4"]) -> Float[Array, "... 3"]:
    """A small window looks unlike a whole picture, whatever it shows."""
    side = boxes[..., 2] - boxes[..., 0]
    return jnp.stack([jnp.ones_like(side), side, side * side], -1)


def unit(vectors: Float[Array, "... D"]) -> Float[Array, "... D"]:
    return vectors * jax.lax.rsqrt(jnp.square(vectors).sum(-1, keepdims=True) + 1e-12)
