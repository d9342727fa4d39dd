"""Adding rewrites to a stream of pairs, a batch of images at a time."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from spacy.language import Language

from data_prep.captions.records import Pair
from data_prep.captions.rewriting.check import tidy
from data_prep.captions.rewriting.methods import dice, methods_for
from data_prep.captions.rewriting.options import Rewriting

logger = logging.getLogger(__name__)

QUESTIONS_AT_ONCE = 1024  # enough to fill batches with prompts of like length
PAIRS_AT_ONCE = 100_000


class Image(NamedTuple):
    pairs: list[Pair]
    chosen: list[Pair]


def rewritten(
    pairs: Iterable[Pair], rewriting: Rewriting, nlp: Language, seed: int
) -> Iterator[Pair]:
    """All of `pairs`, and after each image's own the rewrites that pass the meaning check."""

    def is_chosen(pair: Pair) -> bool:
        return pair.method == "template" and dice(seed, *pair[:2]).random() < rewriting.share

    methods = methods_for(rewriting, nlp, seed)
    for images in _chunks(pairs, is_chosen):
        for method in methods:
            method.prepare(pair.question for image in images for pair in image.chosen)
        for image in images:
            yield from image.pairs
            asked = {tidy(pair.question) for pair in image.pairs}
            for method in methods:
                yield from method.add(image.chosen, asked)
    for method in methods:
        logger.warning(method.summary())


def _chunks(pairs: Iterable[Pair], is_chosen: Callable[[Pair], bool]) -> Iterator[list[Image]]:
    images, held, waiting = [], 0, 0
    for _, group in itertools.groupby(pairs, lambda pair: pair.image):
        own = list(group)
        images.append(Image(own, list(filter(is_chosen, own))))
        held, waiting = held + len(own), waiting + len(images[-1].chosen)
        if waiting >= QUESTIONS_AT_ONCE or held >= PAIRS_AT_ONCE:
            yield images
            images, held, waiting = [], 0, 0
    if images:
        yield images
