"""How well detected boxes agree with the true ones, in percent."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from universal_vqa.layers.spatial import iou

MATCHING_OVERLAP = 0.5
DUPLICATE_OVERLAP = 0.3  # with a surer box of the same class


class Labels(NamedTuple):
    """One image's."""

    boxes: Float[np.ndarray, "N 4"]
    classes: Int[np.ndarray, " N"]


class Annotated(NamedTuple):
    image: str
    path: Path | None  # None if its file was not found
    labels: Labels  # with boxes as fractions of the image


class Annotations(NamedTuple):
    """What the function named by `config.annotations` gives for a dataset, split and folder."""

    classes: list[str]
    pictures: list[Annotated]


class Outcome(NamedTuple):
    truth: Labels
    found: Labels
    confidence: Float[np.ndarray, " N"]


def recall(outcomes: Sequence[Outcome]) -> float:
    """The share of objects that have a box of their own, whatever its class."""
    hits = sum(_claim(iou(found.boxes, truth.boxes)).sum() for truth, found, _ in outcomes)
    return 100 * float(hits) / sum(len(outcome.truth.boxes) for outcome in outcomes)


def mean_average_precision(outcomes: Sequence[Outcome]) -> float:
    """Over the classes that occur, with precision interpolated at every point as in VOC 2010."""
    marks = collections.defaultdict(list)
    for truth, found, confidence in outcomes:
        kept = _without_duplicates(found, confidence)
        same = found.classes[kept, None] == truth.classes
        hits = _claim(iou(found.boxes[kept], truth.boxes) * same)
        for index, hit in zip(kept, hits, strict=True):
            marks[found.classes[index]].append((-confidence[index], hit))
    objects = collections.Counter(c for outcome in outcomes for c in outcome.truth.classes)
    areas = []
    for label, count in objects.items():
        hits = np.array([hit for _, hit in sorted(marks[label])], bool)
        precision = hits.cumsum() / np.arange(1, len(hits) + 1)
        areas.append(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / count)
    return 100 * float(np.mean(areas))


def _claim(table: Float[np.ndarray, "N G"]) -> Bool[np.ndarray, " N"]:
    """Each box in turn takes the free object that it overlaps most, if that is enough."""
    free, hits = np.ones(table.shape[1], bool), np.zeros(len(table), bool)
    for index, row in enumerate(table):
        if (row * free).max(initial=0) >= MATCHING_OVERLAP:
            free[(row * free).argmax()], hits[index] = False, True
    return hits


def _without_duplicates(found: Labels, confidence: Float[np.ndarray, " N"]) -> list[int]:
    """Indices, the surest first."""
    table = iou(found.boxes, found.boxes) * (found.classes[:, None] == found.classes)
    kept: list[int] = []
    for index in np.argsort(-confidence, kind="stable"):
        if table[index, kept].max(initial=0) <= DUPLICATE_OVERLAP:
            kept.append(index)
    return kept
