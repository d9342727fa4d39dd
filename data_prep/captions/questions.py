"""All the pairs of a chunk of images, by every method but T5's."""

import collections
import functools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from data_prep.captions import templates
from data_prep.captions.facts import Picture, Sentence
from data_prep.captions.qasrl import phrase_questions
from data_prep.captions.records import Caption, Pair
from data_prep.captions.rewording import reworded
from data_prep.captions.words import sentences_of, words_of
from data_prep.captions.yes_no import Verdict, verdicts

if TYPE_CHECKING:
    from spacy.language import Language

REWORDED_SHARE = 0.35  # of template questions are offered to the rules
# A handful of images has too few words to exchange, so these lend theirs.
FEW_IMAGES = 10
STAND_INS = ("A dog.", "A horse.", "A bus.", "A pizza.", "A woman.", "A beach.", "Cows.", "Boats.")


def pairs_of(images: Sequence[Sequence[Caption]], nlp: "Language", seed: str) -> list[Pair]:
    rng = random.Random(seed)
    stand_ins = [[Caption(f"\0{text}", text)] for text in STAND_INS if len(images) < FEW_IMAGES]
    pictures = _parse([*images, *stand_ins], nlp)
    answered = collections.defaultdict(list)
    for verdict in verdicts(pictures, _closeness(nlp), rng):
        answered[verdict.caption.image].append(verdict)
    pairs: list[Pair] = []
    for picture in pictures[: len(images)]:
        made = _pairs(picture, answered[picture.captions[0].image], rng)
        distinct: dict[tuple[str, str], Pair] = {}
        for pair in made:
            distinct.setdefault((pair.question, pair.answer), pair)
        pairs += distinct.values()
    return pairs


def _parse(images: Sequence[Sequence[Caption]], nlp: "Language") -> list[Picture]:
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


def _closeness(nlp: "Language") -> Callable[[str, str], float]:
    """The cosine of two words' vectors."""

    @functools.cache
    def direction(word: str) -> np.ndarray:
        vector = np.sum([np.asarray(nlp.vocab.get_vector(part)) for part in word.split()], axis=0)
        return vector / (np.linalg.norm(vector) or 1)

    return lambda one, other: round(float(direction(one).dot(direction(other))), 4)


def _pairs(picture: Picture, answered: Sequence[Verdict], rng: random.Random) -> Iterator[Pair]:
    def pair(caption: Caption, question: str, answer: str, kind: str, method: str) -> Pair:
        image, text, _, split = caption
        return Pair(image, question, answer.lower(), kind, method, text, picture.objects, split)

    def templated(caption: Caption, question: str, answer: str, kind: str) -> Iterator[Pair]:
        yield pair(caption, question, answer, kind, "template")
        if rng.random() < REWORDED_SHARE and (other := reworded(question, rng)) != question:
            yield pair(caption, other, answer, kind, "rule")

    for sentence in picture.sentences:
        for asked in templates.questions_about(sentence, picture, rng):
            yield from templated(sentence.caption, *asked)
        for event in sentence.events:
            for question, answer in phrase_questions(sentence.words, event):
                yield pair(sentence.caption, question, answer, "phrase", "qasrl")
    for asked in templates.questions_about_given(picture, rng):
        yield from templated(picture.captions[0], *asked)
    for caption, question, answer in answered:
        yield from templated(caption, question, answer, "yes/no")
