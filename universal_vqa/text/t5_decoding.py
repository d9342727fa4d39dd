"""Text from T5, a batch at a time, with the keys and values of earlier tokens cached."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Int
from tokenizers import Tokenizer

from universal_vqa.text.t5 import END, PADDING, T5

LENGTHS = (24, 48, 96)  # prompts are padded to one of these, and each is compiled once
GROWTH = 1.5  # the most tokens written for each one read; a model that loops is stopped there
FAVOUR = 6.0  # added to the logit of a hinted token, until it has been written


class Generator:
    def __init__(self, model: T5, tokenizer: Tokenizer, batch_size: int = 64):
        self.tokenizer, self.batch_size = tokenizer, batch_size
        model.eval()
        self._graph, self._state = nnx.split(model)

    def __call__(
        self, prompts: Sequence[str], openings: Sequence[str] = (), hints: Sequence[str] = ()
    ) -> list[str]:
        """Greedy. Each text must begin with its opening, and is drawn to the words of its hint.

        A text is empty if its prompt is too long, or if it did not end.
        """
        ids = [encoding.ids for encoding in self.tokenizer.encode_batch(list(prompts))]
        guides = [self._pieces(texts or [""] * len(ids)) for texts in (openings, hints)]
        fitting = [row for row in range(len(ids)) if len(ids[row]) <= LENGTHS[-1]]
        # Prompts of like length end at about the same step.
        waiting = iter(sorted(fitting, key=lambda row: -len(ids[row])))
        texts = [""] * len(ids)
        while rows := list(itertools.islice(waiting, self.batch_size)):
            length = next(length for length in LENGTHS if len(ids[rows[0]]) <= length)
            source = padded([ids[row] for row in rows], self.batch_size, length)
            limits = (GROWTH * (source != PADDING).sum(1)).astype(int)
            longest = int(GROWTH * length)
            forced, favoured = (
                padded([guide[row][:longest] for row in rows], self.batch_size, longest)
                for guide in guides
            )
            written = generate(self._graph, self._state, source, limits, forced, favoured, FAVOUR)
            for row, tokens in zip(rows, written.tolist(), strict=False):
                if END in tokens:  # an unknown piece stays, so that the gap can be seen
                    kept = tokens[: tokens.index(END)]
                    texts[row] = self.tokenizer.decode(kept, skip_special_tokens=False).strip()
        return texts

    def _pieces(self, texts: Sequence[str]) -> list[list[int]]:
        encodings = self.tokenizer.encode_batch(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]


def padded(sentences: Sequence[Sequence[int]], rows: int, length: int) -> Int[np.ndarray, "B T"]:
    tokens = np.full((rows, length), PADDING, np.int32)
    for row, sentence in enumerate(sentences):
        tokens[row, : len(sentence)] = sentence
    return tokens


@functools.partial(jax.jit, static_argnames="graph")
def generate(
    graph: nnx.GraphDef[T5],
    state: nnx.State,
    source: Int[Array, "B S"],
    limits: Int[Array, " B"],
    forced: Int[Array, "B T"],
    favoured: Int[Array, "B F"],
    favour: float,
) -> Int[Array, "B T"]:
    """Stops once every sentence has ended or reached its limit, which is at most T.

    Each step takes the token in `forced`, or where that is PADDING, the likeliest.
    """
    model = nnx.merge(graph, state)
    encoded, (sentences, length) = model.read(source), forced.shape
    each = jnp.arange(sentences)[:, None]

    def step(carry: Any) -> Any:
        place, tokens, past, is_open = carry
        last = jax.lax.dynamic_slice_in_dim(tokens, place, 1, axis=1)
        logits, past = model.decode(last, place, past, encoded)
        is_missing = (favoured[:, :, None] != tokens[:, None]).all(2)  # never PADDING
        scores = logits[:, 0].at[each, favoured].add(favour * is_missing)
        chosen = jnp.where(forced[:, place] == PADDING, scores.argmax(1), forced[:, place])
        tokens = tokens.at[:, place + 1].set(jnp.where(is_open, chosen, PADDING))
        return place + 1, tokens, past, is_open & (chosen != END) & (place + 1 < limits)

    tokens = jnp.full((sentences, 1 + length), PADDING, jnp.int32)
    start = 0, tokens, model.empty_past(sentences, length), limits > 0
    return jax.lax.while_loop(lambda carry: carry[-1].any(), step, start)[1][:, 1:]
