"""A prepared split as a Grain dataset, for a training loop of one's own."""

import os
from typing import Any

import grain
import jax
import numpy as np

from universal_vqa.data import training_set
from universal_vqa.data.catalog import data_root, open_dataset
from universal_vqa.data.examples import Examples, open_part
from universal_vqa.data.vocabulary import Vocabulary
from universal_vqa.layers.spatial import SPATIAL_CODES
from universal_vqa.models.interface import Batch, Sizes, Targets
from universal_vqa.text.tokenizer import WORD_RULES


class QuestionDataset(grain.MapDataset[tuple[Batch, Targets]]):
    """One question with its image's regions in each element, so that `.batch(B)` gives a `Batch`
    and its `Targets`.

    Attributes:
        sizes: What a model needs to be made for this data.
        vocabulary: Its `words` and `answers`, in the order of their numbers.
    """

    def __init__(self, examples: Examples, vocabulary: Vocabulary, spatial_code: str):
        super().__init__()
        self._examples, self._code = examples, jax.jit(SPATIAL_CODES[spatial_code])
        self.vocabulary = vocabulary
        self.sizes = Sizes(
            len(vocabulary.words), self[0][0].regions.shape[1], len(vocabulary.answers)
        )

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.slice(index)
        row: Any = self._examples.rows.take(index % len(self))
        features, boxes, mask = (field[0] for field in self._examples.regions(row.image[None]))
        regions: Any = np.asarray(self._code(features, boxes), np.float32)
        return Batch(row.tokens, row.lengths, regions, boxes, mask), Targets(
            row.answers, row.scores
        )


def load_dataset(
    name: str,
    split: str = "train",
    *,
    features: str = "",
    data_dir: str | os.PathLike | None = None,
) -> QuestionDataset:
    """A prepared split, as a Grain dataset of `(Batch, Targets)` without their batch axis.

    Words and answers are those of the dataset's training splits, so all its splits share them.

    Args:
        name: What `uvqa prepare` called the dataset.
        split: One of its splits. Without answers, the targets all score zero.
        features: The name of its features, if several are extracted.
        data_dir: By default `$UNIVERSAL_VQA_DATA`, else the user's cache folder.
    """
    dataset = open_dataset(data_root(data_dir), name)
    tokenizer = WORD_RULES[training_set.word_rule([dataset])]
    parts = training_set.open_training_parts([dataset], (), features, tokenizer, skip_missing=False)
    vocabulary = Vocabulary(
        training_set.list_words(training_set.count_words(parts)),
        training_set.list_answers(parts, tokenizer),
        min(training_set.token_limit(parts), training_set.longest_question(parts)),
        word_rule=tokenizer.name,
    )
    part = open_part(dataset, split, parts[0].store, tokenizer, skip_missing=False)
    code = training_set.usual_spatial_code([dataset], part.store.extractor)
    return QuestionDataset(Examples([part], vocabulary), vocabulary, code)
