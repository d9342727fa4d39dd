"""Pretrained word vectors in GloVe's text format."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from universal_vqa.errors import UserError
from universal_vqa.files import limited_lines

logger = logging.getLogger(__name__)


def load_word_vectors(path: Path, words: Sequence[str], width: int) -> Float32[np.ndarray, "V D"]:
    """A row for each of `words`, zero where the file lacks it. Only those rows are parsed."""
    wanted = {word: row for row, word in enumerate(words)}
    table = np.zeros((len(words), width), np.float32)
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        for number, line in enumerate(limited_lines(text, path), 1):
            word, _, rest = line.strip().partition(" ")
            if word not in wanted and (number > 1 or not word):
                continue
            fields = rest.split()
            if number > 1 and len(fields) > width:
                continue  # a token with a space in it, which the 840B file has
            try:
                vector = np.array(fields, np.float32).reshape(width)
            except ValueError:
                raise UserError(
                    f"{path}, line {number}: expected a word and {width} numbers, found "
                    f"{len(fields)} fields after it. Use a GloVe text file whose width is "
                    "--config.network.word_width."
                ) from None
            if word in wanted:
                table[wanted.pop(word)] = vector
    if len(wanted) == len(words):
        raise UserError(f"{path} has none of the dataset's {len(words):,} words.")
    logger.info(
        f"{path.name} has vectors for {len(words) - len(wanted):,} of {len(words):,} words."
    )
    return table
