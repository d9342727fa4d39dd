"""Finding scored questions that a run was trained on under another name.

VQA-CP divides VQAv2 anew, VQAv2 contains much of VQAv1, and CoGenT's valB contains its sub-splits.
"""

from collections.abc import Collection, Iterator

import numpy as np

from universal_vqa.data.catalog import open_dataset, prepared_names
from universal_vqa.data.examples import Part
from universal_vqa.data.table import Table, load_table
from universal_vqa.text.tokenizer import WORDS


def count_overlap(part: Part, seen: Collection[str]) -> int:
    """How many of its questions, by image and words, are in a prepared split marked as `seen`."""
    scored, root = part.dataset, part.dataset.root
    if scored.split_marks[part.split] in seen:
        return int(part.chosen.sum())
    table = load_table(scored, part.split, WORDS)
    images = set(table.images.names)
    known: set[tuple[str, str]] = set()
    for dataset in (open_dataset(root, name) for name in prepared_names(root)):
        if dataset.kind == "captions" and scored.kind != "captions":
            continue  # a synthetic question that reads like a human one did not bring its answer
        for split, mark in dataset.split_marks.items():
            if mark in seen and dataset.collection == scored.collection:
                trained = load_table(dataset, split, WORDS)
                known.update(_questions(trained, _about(trained, images)))
    candidates = part.chosen & _about(table, {image for image, _ in known})
    return sum(question in known for question in _questions(table, candidates))


def _about(table: Table, images: Collection[str]) -> np.ndarray:
    return np.array([name in images for name in table.images.names])[table.images.codes]


def _questions(table: Table, chosen: np.ndarray) -> Iterator[tuple[str, str]]:
    words, ends = table.words, np.cumsum(table.words.lengths)
    for row in np.flatnonzero(chosen):
        codes = words.codes[ends[row] - words.lengths[row] : ends[row]].tolist()
        yield table.images.names[table.images.codes[row]], " ".join(words.names[c] for c in codes)
