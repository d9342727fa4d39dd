"""From prepared datasets to the questions that a run learns from, and their vocabulary."""

import collections
import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from universal_vqa.data import sampler
from universal_vqa.data.answers import learned_answers
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.examples import Part, open_matching_store, open_part, open_store
from universal_vqa.data.feature_store import Extractor
from universal_vqa.data.question import content_of
from universal_vqa.data.question_set import read_questions
from universal_vqa.data.table import load_table
from universal_vqa.data.vocabulary import RESERVED_WORDS, commonest
from universal_vqa.errors import UserError
from universal_vqa.scoring.summary import MEANS_OVER_TYPES
from universal_vqa.text.tokenizer import ANY_SCRIPT, WORDS, Tokenizer

# The grid's 512 values would drown the oracle's 19. Patches take the second paper's code.
PATCH_KINDS = ("pyramid", "pooled_pyramid", "siglip")
SPATIAL_CODE_OF_KIND = {"scene": "none"} | dict.fromkeys(PATCH_KINDS, "position")


def open_training_parts(
    datasets: Sequence[Dataset],
    splits: Sequence[str],
    features: str,
    tokenizer: Tokenizer,
    skip_missing: bool,
    extractor: Extractor | None = None,
) -> list[Part]:
    """Those splits of each dataset, or else its usual ones. All take the features of one
    `extractor`: by default that of the first dataset's `features`."""
    parts, extractor = [], extractor or open_store(datasets[0], features).extractor
    for dataset in datasets:
        store = open_matching_store(dataset, extractor, features)
        for split in training_splits(dataset, splits):
            parts.append(open_part(dataset, split, store, tokenizer, skip_missing))
            if split not in dataset.labelled:
                raise UserError(f"{dataset.name}/{split} has no answers to train on.")
    return parts


def training_splits(dataset: Dataset, chosen: Sequence[str]) -> Sequence[str]:
    usual = dataset.protocol.train_splits
    return dataset.named_splits(chosen) or [s for s in usual if s in dataset.splits] or usual


def word_rule(datasets: Sequence[Dataset]) -> str:
    """Published datasets keep the rule of their authors."""
    is_users = any(dataset.has_own_pictures or dataset.kind == "custom" for dataset in datasets)
    return (ANY_SCRIPT if is_users else WORDS).name


def hold_out(
    parts: Sequence[Part], share: float, by_name: bool = False
) -> tuple[list[Part], list[Part]]:
    """Divides by picture, the same way for every seed. Runs of version 1 go `by_name`."""
    kept, held = [], []
    for part in parts:
        names = part.table.images.names
        if part.dataset.has_own_pictures and by_name:
            names = list(map(part.store.rows.stored_name, names))
        elif part.dataset.has_own_pictures:
            # Backwards, since the same lot of the plain digest has sent captions to `val`.
            names = [content_of(name)[::-1] for name in names]
        is_held = sampler.held_out(names, share)[part.table.images.codes]
        kept.append(part.where(~is_held))
        held.append(part.where(is_held))
    if not all(part.chosen.any() for part in kept):
        raise UserError(f"--config.holdout={share} leaves nothing to train on. Lower it.")
    return kept, [part for part in held if part.chosen.any()]


def metric_weights(part: Part) -> Float[np.ndarray, " Q"]:
    """Each chosen question's weight in its dataset's metric, at a mean of 1."""
    if part.dataset.protocol.metric not in MEANS_OVER_TYPES:
        return np.ones(part.chosen.sum())
    questions = itertools.compress(read_questions(part.dataset, part.split), part.chosen)
    types = [question.types["question_type"] for question in questions]
    _, codes, counts = np.unique(types, return_inverse=True, return_counts=True)
    return counts.mean() / counts[codes]


def count_words(parts: Sequence[Part]) -> collections.Counter[str]:
    return sum((part.table.words.counts(part.chosen) for part in parts), collections.Counter())


def words_of_all_splits(parts: Sequence[Part], tokenizer: Tokenizer) -> collections.Counter[str]:
    """Each counted once."""
    tables = (load_table(d, split, tokenizer) for d in datasets_of(parts) for split in d.splits)
    return collections.Counter({word for table in tables for word in table.words.names})


def list_words(counts: collections.Counter[str]) -> list[str]:
    return [*RESERVED_WORDS, *(word for word in commonest(counts) if word not in RESERVED_WORDS)]


def list_answers(parts: Sequence[Part], tokenizer: Tokenizer, most: int = 0) -> list[str]:
    """Each dataset's answers by its own rule, joined."""
    answers, datasets = [], datasets_of(parts)
    for dataset in datasets:
        trained_on = [part.split for part in parts if part.dataset is dataset]
        answers += learned_answers(dataset, trained_on, tokenizer, most)
    if not answers:
        raise UserError(f"No answer in {datasets[0].name} is common enough to be learned.")
    return list(dict.fromkeys(answers))


def token_limit(parts: Sequence[Part]) -> int:
    return max(part.dataset.protocol.max_tokens for part in parts)


def longest_question(parts: Sequence[Part]) -> int:
    return max(int(part.table.words.lengths.max()) for part in parts)


def usual_spatial_code(datasets: Sequence[Dataset], extractor: Extractor) -> str:
    takes_grid = any(dataset.protocol.spatial_grid for dataset in datasets)
    return SPATIAL_CODE_OF_KIND.get(extractor.kind, "grid" if takes_grid else "none")


def datasets_of(parts: Sequence[Part]) -> list[Dataset]:
    return list({part.dataset.name: part.dataset for part in parts}.values())
