"""What words and answers mean to the SigLIP that made a run's features.

Its text tower computes in the padding too, so a word costs as much as a sentence of 64 tokens. Only
answers go through it, each once. A word is placed among the answers whose tokens are like its own.
"""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float32
from tqdm import tqdm

from universal_vqa.checkpoints.siglip_files import SiglipFiles
from universal_vqa.data.feature_store import Extractor
from universal_vqa.data.table import ABSENT_OR_DAMAGED
from universal_vqa.errors import UserError
from universal_vqa.files import replacing
from universal_vqa.layers.precision import choose_precision, products_in
from universal_vqa.layers.state import ModelDef
from universal_vqa.parallel import distributed
from universal_vqa.scoring.normalised import NUMBERS
from universal_vqa.text.siglip import TextTower

Vectors = Float32[np.ndarray, "T D"]

PROMPT = "a photo of {}."
SPELLED = {digits: word for word, digits in NUMBERS.items()}
WHOLE_WORD = re.compile("\N{LOWER ONE EIGHTH BLOCK}([a-z]+)")  # the block stands for a space
TEXTS_AT_ONCE = 8
SHARPNESS, RIDGE = 2.0, 0.01  # of the interpolation between answers


class Meanings:
    def __init__(self, extractor: Extractor, root: Path):
        self.files = SiglipFiles(extractor.origin)
        if self.files.digest != extractor.settings["weights"]:
            raise UserError(f"{extractor.origin} does not hold the weights that made the features.")
        self._cache = root / "texts" / f"{self.files.digest}.npz"
        self._tokenizer = self.files.tokenizer()
        self._padding = (self._tokenizer.padding or {}).get("pad_id")
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self.files.text.positions)

    def common_words(self, count: int) -> list[str]:
        """A tokenizer lists the commonest first."""
        pieces = map(self._tokenizer.id_to_token, range(self._tokenizer.get_vocab_size()))
        return [word[1] for piece in pieces if (word := WHOLE_WORD.fullmatch(piece or ""))][:count]

    def senses(self, words: Sequence[str]) -> Vectors:
        """The mean of each word's tokens, as they enter the tower."""
        spaced = [f" {SPELLED.get(word, word)}" for word in words]
        encoded = self._tokenizer.encode_batch(spaced, add_special_tokens=False)
        tokens = [each.ids or [0] for each in encoded]
        vectors, counts = self.files.token_vectors(np.hstack(tokens)), list(map(len, tokens))
        return np.array([part.mean(0) for part in np.split(vectors, np.cumsum(counts)[:-1])])

    def of_answers(self, answers: Sequence[str]) -> Vectors:
        with distributed.first_process_first():
            return self.embed([PROMPT.format(SPELLED.get(each, each).lower()) for each in answers])

    def embed(self, texts: Sequence[str]) -> Vectors:
        """By the text tower, unless the data folder has them from an earlier run."""
        known = {}
        with contextlib.suppress(*ABSENT_OR_DAMAGED), np.load(self._cache) as stored:
            known = dict(zip(stored["texts"].tolist(), stored["vectors"], strict=True))
        if new := sorted(set(texts) - known.keys()):
            known |= zip(new, self._run_tower(new), strict=True)
            with contextlib.suppress(OSError), replacing(self._cache) as to, to.open("wb") as file:
                np.savez(file, texts=list(known), vectors=list(known.values()))
        return np.array([known[text] for text in texts])

    def _run_tower(self, texts: list[str]) -> Vectors:
        precision, tower = choose_precision("auto"), ModelDef(lambda _: TextTower(self.files.text))
        run = jax.jit(lambda arrays, words: tower.build(arrays)(words))
        arrays, found = self.files.text_arrays(precision), []
        tokens = np.array([self._padded(each.ids) for each in self._tokenizer.encode_batch(texts)])
        for start in tqdm(range(0, len(texts), TEXTS_AT_ONCE), "read answers", disable=None):
            batch = tokens.take(range(start, start + TEXTS_AT_ONCE), 0, mode="wrap")
            with products_in(precision):
                found.append(np.asarray(run(arrays, self.files.token_vectors(batch))))
        return np.concatenate(found)[: len(texts)]

    def _padded(self, tokens: list[int]) -> list[int]:
        padding = tokens[-1] if self._padding is None else self._padding
        return tokens + [padding] * (self.files.text.positions - len(tokens))


def interpolate(asked: Vectors, known: Vectors, values: Vectors) -> Vectors:
    """Kernel regression from unit vectors. Far from all that are known, it gives little."""

    def likeness(some: Vectors) -> Float32[np.ndarray, "T K"]:
        return np.exp(SHARPNESS * (some @ known.T - 1))

    ridge = RIDGE * np.eye(len(known), dtype=np.float32)
    return likeness(asked) @ np.linalg.solve(likeness(known) + ridge, values)
