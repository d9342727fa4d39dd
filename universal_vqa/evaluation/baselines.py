"""What a score must be read beside: blind baselines, its uncertainty, and any leak."""

import collections
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.data.benchmark import Benchmark
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.examples import Part
from universal_vqa.data.question import Question
from universal_vqa.evaluation.results import Guess, ZeroShotBaselines
from universal_vqa.scoring.score import Metric, percent

STANDARD_ERRORS = 1.96  # for 95%


def blind_guess(dataset: Dataset, questions: Sequence[Question], measure: Metric) -> Guess | None:
    by = dataset.protocol.guess_by
    if not by or not dataset.guesses or any(by not in question.types for question in questions):
        return None
    guesses = [dataset.guesses.get(question.types[by], "") for question in questions]
    return Guess(by=by, **measure(questions, guesses).as_json())


def shuffled(images: Int[np.ndarray, " Q"]) -> Int[np.ndarray, " Q"]:
    """Each image's questions get one other image."""
    ring = np.random.default_rng(0).permutation(images.max() + 1)
    return np.roll(ring, 1)[ring.argsort()][images].astype(images.dtype)


def zero_shot(
    part: Part,
    metadata: RunMetadata,
    questions: Sequence[Question],
    predictions: Sequence[str],
    blind: Sequence[str],
    measure: Metric,
    captioned_images: int | None,
) -> ZeroShotBaselines:
    """`blind` are the predictions with shuffled images."""
    record = metadata.zero_shot
    assert record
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
    return ZeroShotBaselines(
        exact_match=percent([a == b for a, b in zip(predictions, main_answers, strict=True)]),
        shuffled_images=measure(questions, blind).score,
        always_yes=measure(questions, ["yes"] * len(questions)).score,
        interval=_interval(seen, sizes),
        gain_interval=_interval(seen - unseen, sizes),
        captioned_images=captioned_images,
        captions_kept=part.dataset.name in record.kept,
        left_out=record.left_out.get(Benchmark(part.dataset, part.split).title, 0),
    )


def _interval(means: Float[np.ndarray, " I"], sizes: Int[np.ndarray, " I"]) -> float | None:
    """Images are the independent draws, since one image's questions succeed and fail together."""
    if len(sizes) < 2:
        return None
    errors = sizes * (means - np.average(means, weights=sizes))
    return STANDARD_ERRORS * float(errors.std(ddof=1) * len(sizes) ** 0.5 / sizes.sum())
