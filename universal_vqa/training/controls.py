"""What a zero-shot score must be read beside: blind controls, its uncertainty, and any leak."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from universal_vqa.data.benchmark import Benchmark
from universal_vqa.data.examples import Part
from universal_vqa.data.feature_store import FeatureStore
from universal_vqa.data.likeness import look_alikes, same_keys
from universal_vqa.data.question import Question
from universal_vqa.scoring.score import Metric, percent
from universal_vqa.training.checkpoints import Card

STANDARD_ERRORS = 1.96  # for 95%


def shuffled(images: Int[np.ndarray, " Q"]) -> Int[np.ndarray, " Q"]:
    """Each image's questions get one other image."""
    ring = np.random.default_rng(0).permutation(images.max() + 1)
    return np.roll(ring, 1)[ring.argsort()][images].astype(images.dtype)


def compare(
    questions: Sequence[Question], predictions: Sequence[str], blind: Sequence[str], measure: Metric
) -> dict[str, Any]:
    """`blind` are the predictions with shuffled images. Intervals are 95%, as half-widths."""
    by_image = collections.defaultdict(list)
    for row, question in enumerate(questions):
        by_image[question.image].append(row)
    sizes = np.array([len(rows) for rows in by_image.values()])
    seen, unseen = (
        np.array(
            [
                measure([questions[row] for row in rows], [given[row] for row in rows]).score
                for rows in by_image.values()
            ]
        )
        for given in (predictions, blind)
    )
    main_answers = (next(iter(question.targets), "") for question in questions)
    return {
        "exact_match": percent([a == b for a, b in zip(predictions, main_answers, strict=True)]),
        "shuffled_images": measure(questions, blind).score,
        "always_yes": measure(questions, ["yes"] * len(questions)).score,
        "interval": _interval(seen, sizes),
        "gain_interval": _interval(seen - unseen, sizes),
    }


def leak(part: Part, card: Card) -> Mapping[str, Any]:
    """How many of the scored images had captions in training; None if that cannot be told."""
    record, scored = card["zero_shot"], part.table.images.counts(part.chosen)
    captioned: set[str] | None = set()
    for collection, images in record["images"].items():
        store = _store(part, Path(card["data_dir"]), collection)
        if collection == part.dataset.collection and captioned is not None:
            captioned |= same_keys(scored, images)
        elif store and captioned is not None:
            captioned |= look_alikes(scored, part.store, images, store)
        else:
            captioned = None
    return {
        "captioned_images": None if captioned is None else len(captioned),
        "captions_kept": part.dataset.name in record["kept"],
        "left_out": record["left_out"].get(Benchmark(part.dataset, part.split).title, 0),
    }


def _store(part: Part, trained_from: Path, collection: str) -> FeatureStore | None:
    for root in (trained_from, part.dataset.root):
        folder = root / "features" / collection / part.store.extractor.kind
        if (folder / "store.json").exists():
            return FeatureStore(folder)
    return None


def _interval(means: Float[np.ndarray, " I"], sizes: Int[np.ndarray, " I"]) -> float | None:
    """Images are the independent draws, since one image's questions succeed and fail together."""
    if len(sizes) < 2:
        return None
    errors = sizes * (means - np.average(means, weights=sizes))
    return STANDARD_ERRORS * float(errors.std(ddof=1) * len(sizes) ** 0.5 / sizes.sum())
