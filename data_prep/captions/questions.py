"""All the pairs of a chunk of images, by every method but T5's."""

import collections
import functools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from data_prep.captions.counts import count_questions
from data_prep.captions.facts import Picture, Sentence
from data_prep.captions.kinds import kind_questions
from data_prep.captions.qasrl import phrase_questions
from data_prep.captions.records import Asked, Caption, Pair
from data_prep.captions.rewording import reworded
from data_prep.captions.templates import template_questions
from data_prep.captions.words import sentences_of, words_of
from data_prep.captions.yes_no import exchange_questions

if TYPE_CHECKING:
    from spacy.language import Language

REWORDED_SHARE = 0.35  # of template questions are offered to the rules
# A handful of images has too few words to exchange, so these captions of no image lend theirs.
FEW_IMAGES = 10
STAND_INS = ("A dog.", "A horse.", "A bus.", "A pizza.", "A woman.", "A beach.", "Cows.", "Boats.")


def pairs_of(images: Sequence[Sequence[Caption]], nlp: Language, seed: str) -> list[Pair]:
    rng = random.Random(seed)
    stand_ins = [[Caption("", text)] for text in STAND_INS if len(images) < FEW_IMAGES]
    pictures = _parse([*images, *stand_ins], nlp)
    own = pictures[: len(images)]
    shared = collections.defaultdict(list)  # the questions that take two pictures to make
    for asked in (*count_questions(own, rng), *exchange_questions(pictures, _closeness(nlp), rng)):
        shared[asked.caption.image].append(asked)
    pairs: list[Pair] = []
    for picture in own:
        made = _pairs(picture, shared[picture.captions[0].image], rng)
        distinct: dict[tuple[str, str], Pair] = {}
        for pair in made:
            distinct.setdefault((pair.question, pair.answer), pair)
        pairs += distinct.values()
    return pairs


def _parse(images: Sequence[Sequence[Caption]], nlp: Language) -> list[Picture]:
    split = {c.text: list(sentences_of(c.text)) for captions in images for c in captions}
    texts = list(dict.fromkeys(text for sentences in split.values() for text in sentences))
    docs = nlp.pipe(texts, batch_size=128, disable=["attribute_ruler", "lemmatizer"])
    with threadpool_limits(1):  # the other cores have their own chunks
        parsed = dict(zip(texts, docs, strict=True))
    return [
        Picture(
            captions, [Sentence(c, words_of(parsed[s])) for c in captions for s in split[c.text]]
        )
        for captions in images
    ]


def _closeness(nlp: Language) -> Callable[[str, str], float]:
    """The cosine of two words' vectors."""

    @functools.cache
    def direction(word: str) -> np.ndarray:
        vector = np.sum([np.asarray(nlp.vocab.get_vector(part)) for part in word.split()], axis=0)
        return vector / (np.linalg.norm(vector) or 1)

    return lambda one, other: round(float(direction(one).dot(direction(other))), 4)


def _pairs(picture: Picture, shared: Sequence[Asked], rng: random.Random) -> Iterator[Pair]:
    def pair(asked: Asked, method: str) -> Pair:
        (image, text, _, split), question, answer, kind = asked
        return Pair(image, question, answer.lower(), kind, method, text, picture.objects, split)

    for asked in (*template_questions(picture, rng), *kind_questions(picture, rng), *shared):
        yield pair(asked, "template")
        if rng.random() < REWORDED_SHARE:  # one that comes back unchanged is dropped as a repeat
            yield pair(asked._replace(question=reworded(asked.question, rng)), "rule")
    for sentence in picture.sentences:
        for event in sentence.events:
            for question, answer in phrase_questions(sentence.words, event):
                yield pair(Asked(sentence.caption, question, answer, "phrase"), "qasrl")
