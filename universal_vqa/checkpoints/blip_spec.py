"""A pretrained BLIP with what a run has changed in it, if anything, as a model like any other."""

import dataclasses
import functools
import re
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int
from tokenizers import decoders

from universal_vqa.checkpoints.blip_files import BlipFiles
from universal_vqa.checkpoints.specs import ModelSpec, Ranking
from universal_vqa.data.vocabulary import Rows, Vocabulary
from universal_vqa.errors import UserError
from universal_vqa.layers.precision import choose_precision
from universal_vqa.layers.state import Arrays, ModelDef
from universal_vqa.models.blip import PADDING, Blip, BlipSettings
from universal_vqa.models.interface import Batch, Output, Sizes
from universal_vqa.text.beam_search import search
from universal_vqa.text.tokenizer import UNKNOWN

QUESTION_WIDTHS = (18, 38, 62)  # in tokens, without the two that mark the ends
MAX_ANSWER_TOKENS = 20
MOST_ANSWERS = 20
SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
LAYER = re.compile(r"(?<=\.layers)\.(\d+)")


class Changes(nnx.Module):
    """All that a run learns and stores, by its path in `Blip`. At first it changes nothing.

    The arrays of a BERT's layers are stacked, as hundreds of them would take a minute to compile.
    """

    def __init__(self, shapes: Arrays, layers: int, rngs: nnx.Rngs):
        def initial(path: str, shape: tuple[int, ...]) -> Array:
            if path.endswith(".down"):
                return jax.random.normal(rngs.params(), shape) * shape[-2] ** -0.5
            return jnp.zeros(shape)

        stacked = {
            LAYER.sub("", path): (layers, *like.shape) if LAYER.search(path) else like.shape
            for path, like in shapes.items()
        }
        self.arrays = nnx.Dict({path: nnx.Param(initial(path, s)) for path, s in stacked.items()})

    def at(self, path: str) -> Array:
        array, layer = self.arrays[LAYER.sub("", path)][...], LAYER.search(path)
        return array[int(layer[1])] if layer else array


@dataclasses.dataclass(frozen=True, kw_only=True)
class BlipSpec(ModelSpec):
    """Its `extractor` names the pretrained model, and has the digest of all its weights.

    A run's `settings` have the `rank` of its adapters. At rank 0 every weight has its own change.
    """

    network: BlipSettings
    taught_pieces: Sequence[str] = ()  # the later pieces of words that it was adapted to

    is_pretrained = True

    @classmethod
    def of(cls, name: str) -> BlipSpec:
        files = BlipFiles(name)
        words = [UNKNOWN if piece == "[UNK]" else piece for piece in files.pieces]
        vocabulary = Vocabulary(words, [], QUESTION_WIDTHS[-1], files.pieces)
        return cls("blip", {}, vocabulary, files.extractor, "none", network=files.settings)

    def create_model(self, rngs: nnx.Rngs, sizes: Sizes | None = None) -> Changes:
        return Changes(self._changed, self.network.layers, rngs)

    def read_frozen(self, precision: str, origin: str = "") -> Arrays:
        try:
            files = BlipFiles(origin or self.extractor.origin)
            if files.extractor != self.extractor:
                raise UserError(f"{files.origin} does not hold the weights that were adapted.")
        except UserError as error:
            raise UserError(
                f"{error}\nSay where this run's pretrained model is now with --from PATH, or in "
                "Python with load(RUN, extractor_from=PATH)."
            ) from error
        # A small change to a weight in bfloat16 would be rounded away.
        return files.text_arrays("float32" if self._changes_all else choose_precision(precision))

    def assemble(self, model: Changes, frozen: Arrays, precision: str) -> Blip:
        arrays = frozen | {path: frozen.get(path, 0) + model.at(path) for path in self._changed}
        dtype = choose_precision(precision)
        return self._whole.build(
            {p: x.astype(dtype) if p.endswith("kernel") else x for p, x in arrays.items()}
        )

    def trim(self, rows: Rows, exact: bool = True) -> Rows:
        longest = int(rows.lengths.max())
        usual = next(width for width in QUESTION_WIDTHS if width >= longest)
        return rows._replace(tokens=rows.tokens[:, : longest if exact else usual])

    def scores(self, logits: Float[Array, "B G"]) -> Float[Array, "B G"]:
        return jnp.exp(logits)

    def rank(self, model: Blip, batch: Batch, top: int) -> Ranking:
        reading = model.read(batch)
        tokens, logs = search(model, reading, min(top, MOST_ANSWERS), MAX_ANSWER_TOKENS)
        output = Output(logs, {"region_attention": reading.attention})
        return Ranking(tokens, self.scores(logs), output)

    def weigh(self, model: Blip, batch: Batch, answers: Int[Array, "C L"]) -> Float[Array, "B C"]:
        reading, questions = model.read(batch), len(batch.tokens)
        return jax.lax.map(
            lambda answer: model.log_probability(reading, jnp.tile(answer, (questions, 1))),
            answers,
        ).T

    def encode_answers(self, texts: Sequence[str]) -> Int[np.ndarray, "C L"]:
        answers = [[*self._pieces(text), self.network.end] for text in texts]
        length = min(max(map(len, answers)), self.network.positions)
        return np.array([(answer + [PADDING] * length)[:length] for answer in answers], np.int32)

    def spell(self, answer: Int[np.ndarray, " L"]) -> str:
        pieces = self.vocabulary.pieces
        written = (pieces[token] for token in answer.tolist() if token < len(pieces))
        kept = [piece for piece in written if piece not in SPECIAL]
        return self._spellings.get(tuple(kept)) or decoders.WordPiece().decode(kept)

    def _pieces(self, text: str) -> list[int]:
        ids, unknown = self.vocabulary.word_ids, self.vocabulary.unknown_id
        return [ids.get(piece, unknown) for piece in self.vocabulary.tokenizer.split(text)]

    @functools.cached_property
    def _is_strange(self) -> Bool[np.ndarray, " V"]:
        """Pieces can spell anything, so a word that needs several counts as unknown."""
        taught, tokens = set(self.taught_pieces), self.vocabulary.words
        return np.array([t == UNKNOWN or (t.startswith("##") and t not in taught) for t in tokens])

    @functools.cached_property
    def _spellings(self) -> dict[tuple[str, ...], str]:
        """The answers that it was taught. Pieces alone would make "t - shirt" and "cafe"."""
        split = self.vocabulary.tokenizer.split
        return {tuple(split(answer)): answer for answer in reversed(self.vocabulary.answers)}

    @property
    def _changes_all(self) -> bool:
        return self.settings.get("rank") == 0

    @property
    def _changed(self) -> Arrays:
        endings = ("",) if self._changes_all else (".down", ".up")
        return {path: like for path, like in self._whole.params.items() if path.endswith(endings)}

    @functools.cached_property
    def _whole(self) -> ModelDef:
        return ModelDef(lambda _: Blip(self.network, self.settings.get("rank", 0)))
