"""TDIUC's means per type (MPT), which a common question type cannot dominate."""

import collections
import statistics
from collections.abc import Sequence

from universal_vqa.scoring.score import Labelled, Score, percent, percent_by

FLOOR = 1e-10  # the reference adds it to each type's score before the harmonic mean


def mean_per_type(questions: Sequence[Labelled], predictions: Sequence[str]) -> Score:
    # Answers outside the key are never right, and count as one answer in each type.
    truths = [None if q.details.get("outside_key") else q.answers[0] for q in questions]
    marks = [truth == prediction for truth, prediction in zip(truths, predictions, strict=True)]
    types = [question.types["question_type"] for question in questions]
    by_type = percent_by(types, marks)

    by_answer = collections.defaultdict(list)
    for pair, mark in zip(zip(types, truths, strict=True), marks, strict=True):
        by_answer[pair].append(mark)
    means = [statistics.fmean(group) for group in by_answer.values()]
    normalised = percent_by((name for name, _ in by_answer), means)

    measures = {
        "harmonic_mpt": statistics.harmonic_mean([s + FLOOR for s in by_type.values()]),
        "arithmetic_nmpt": statistics.fmean(normalised.values()),
        "harmonic_nmpt": statistics.harmonic_mean([s + FLOOR for s in normalised.values()]),
        "simple_accuracy": percent(marks),
    }
    score = statistics.fmean(by_type.values())
    breakdowns, plain = {"normalised": normalised}, {"simple_accuracy": marks}
    return Score("mean_per_type", score, marks, types, by_type, measures, breakdowns, plain)
