"""What a score must be read beside: a blind guess, and the model's own with other pictures."""

from collections.abc import Callable, Sequence

import numpy as np

from universal_vqa.checkpoints.metadata import CaptionRecord
from universal_vqa.data.benchmark import Benchmark
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.question import Question
from universal_vqa.data.question_set import read_questions
from universal_vqa.data.sampler import Indices
from universal_vqa.data.vocabulary import Rows
from universal_vqa.evaluation.results import Result, ZeroShotBaselines
from universal_vqa.scoring import blind
from universal_vqa.scoring.intervals import Marks
from universal_vqa.scoring.score import Metric, percent
from universal_vqa.scoring.summary import Baseline, Guess, Scorer

# A sample settles it at this p-value, which is so strict that looking twice hardly adds to the 5%.
BEYOND_DOUBT = 0.001
WORDING_EXAMPLES = 10_000


def blind_guess(dataset: Dataset, split: str, scorer: Scorer, model: Marks) -> Guess:
    """It learns only from training splits other than the scored one."""
    protocol, questions, learned = dataset.protocol, scorer.questions, {}
    taught = [name for name in protocol.train_splits if name in dataset.labelled and name != split]
    by = protocol.guess_by
    if by and taught and split not in protocol.train_splits and by in questions[0].types:
        learned[by] = [dataset.guesses.get(q.types.get(by, ""), "") for q in questions]
    # A user's types need say little of the answer.
    if taught and (not learned or dataset.kind in ("custom", "captions")):
        examples = read_questions(dataset, taught[0], WORDING_EXAMPLES)
        learned["wording"] = blind.by_wording(questions, examples)
    return blind.strongest_guess(scorer, model, protocol.numbers, learned)


def shuffled_pictures(
    answer: Callable[[Rows], list[str]], rows: Rows, scorer: Scorer, model: Marks, enough: int
) -> Baseline | None:
    """Each picture's questions are asked about one other picture: at first only `enough` of them,
    and the rest only if those leave the gain in doubt. None if there is no other picture."""
    if not rows.image.any():
        return None
    ring = np.random.default_rng(0).permutation(rows.image.max() + 1)
    places = ring.argsort()[rows.image]
    swapped = rows._replace(image=ring[places - 1].astype(rows.image.dtype))
    answers: dict[int, str] = {}

    def baseline(chosen: Indices) -> Baseline:
        new = np.setdiff1d(chosen, list(answers))
        answers.update(zip(new.tolist(), answer(swapped.take(new)), strict=True))
        marked = scorer.take(chosen)([answers[row] for row in chosen.tolist()])
        return marked.as_baseline(model.take(chosen))

    (scored,) = np.nonzero(~np.isnan(model.values))
    sample = _first_of_each(scored[places[scored].argsort(kind="stable")], model.strata, enough)
    found = baseline(sample)
    is_settled = found.gain and found.gain.p_value < BEYOND_DOUBT
    return found if is_settled or len(sample) == len(scored) else baseline(scored)


def _first_of_each(rows: Indices, strata: Indices, size: int) -> Indices:
    """About `size` of `rows`: as many from each stratum, or all that it has."""
    groups = [rows[strata[rows] == stratum] for stratum in np.unique(strata)]
    most = size if len(rows) <= size else -(-size // len(groups))
    return np.sort(np.concatenate([group[:most] for group in groups]))


def zero_shot(
    result: Result,
    record: CaptionRecord,
    benchmark: Benchmark,
    measure: Metric,
    questions: Sequence[Question],
    predictions: Sequence[str],
) -> ZeroShotBaselines:
    main_answers = (next(iter(question.targets), "") for question in questions)
    gain = result.shuffled.gain if result.shuffled else None
    return ZeroShotBaselines(
        exact_match=percent([a == b for a, b in zip(predictions, main_answers, strict=True)]),
        shuffled_images=(result.shuffled or result).score,
        always_yes=measure(questions, ["yes"] * len(questions)).score,
        interval=_half(result.interval),
        gain_interval=_half(gain.interval if gain else None),
        captioned_images=result.seen_images,
        captions_kept=benchmark.dataset.name in record.kept,
        left_out=record.left_out.get(benchmark.title, 0),
    )


def _half(interval: tuple[float, float] | None) -> float | None:
    return (interval[1] - interval[0]) / 2 if interval else None
