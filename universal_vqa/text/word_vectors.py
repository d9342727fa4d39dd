"""Pretrained word vectors in GloVe's text format."""

import contextlib
import io
import logging
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import huggingface_hub
import numpy as np
from jaxtyping import Float32

from universal_vqa.errors import UserError
from universal_vqa.files import limited_lines

logger = logging.getLogger(__name__)

GLOVE, ARCHIVE = "stanfordnlp/glove", "glove.6B.zip"  # on Hugging Face
WITHOUT = "--config.word_vectors=none trains without them."


def find_word_vectors(source: str) -> Path:
    """A file, the archive in a folder, or the published archive, which is downloaded once."""
    if (path := Path(source).expanduser()).exists() or source != GLOVE:
        return path / ARCHIVE if path.is_dir() else path
    logger.info(f"Word vectors come from {GLOVE} on Hugging Face. {WITHOUT}")
    try:
        return Path(huggingface_hub.hf_hub_download(GLOVE, ARCHIVE))
    except Exception as error:  # its HTTP library's errors pass through, and that varies
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"Hugging Face gave no {ARCHIVE} of {GLOVE} ({cause}). Give that file, or a GloVe "
            f"text file, with --config.word_vectors=PATH. {WITHOUT}"
        ) from error


def load_word_vectors(path: Path, words: Sequence[str], width: int) -> Float32[np.ndarray, "V D"]:
    """A row for each of `words`, zero where the file lacks it. Only those rows are parsed."""
    wanted = {word: row for row, word in enumerate(words)}
    table = np.zeros((len(words), width), np.float32)
    with _opened(path, width) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", "replace")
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


@contextlib.contextmanager
def _opened(path: Path, width: int) -> Iterator[IO[bytes]]:
    """The file itself, or of an archive the one with that width."""
    if path.suffix != ".zip":
        with path.open("rb") as file:
            yield file
        return
    try:
        with zipfile.ZipFile(path) as archive:
            if not (names := [n for n in archive.namelist() if n.endswith(f".{width}d.txt")]):
                raise UserError(
                    f"{path} has no vectors of width {width}, which is "
                    f"--config.network.word_width. {WITHOUT}"
                )
            with archive.open(names[0]) as file:
                yield file
    except (zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is damaged ({error}). Download it again.") from error
