"""The two ways in which T5 rewrites a question, and the count of what each may keep."""

import abc
import collections
import dataclasses
import functools
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

from spacy.language import Language

from data_prep.captions.records import Pair
from data_prep.captions.rewriting.check import leaks, objection, tidy
from data_prep.captions.rewriting.options import Rewriting
from universal_vqa.inference.generator import open_generator
from universal_vqa.text import t5_prompts
from universal_vqa.text.t5_decoding import Generator

TEMPERATURE = 1.0  # decoded greedily, a paraphrase is mostly a copy
REMEMBERED = 100_000  # questions, for each method
LEAD = 5  # how far the yes answers that a method adds may run ahead of the no answers, or behind
KEPT = "kept"


class Rewrite(NamedTuple):
    text: str
    objection: str
    route: str  # the method or the language, under which it is counted


@dataclasses.dataclass
class Method(abc.ABC):
    """One way of rewriting, with what it has written lately and how that fared."""

    name: ClassVar[str]
    rewriting: Rewriting
    nlp: Language
    seed: int

    def __post_init__(self) -> None:
        self._recent: collections.OrderedDict[str, Rewrite] = collections.OrderedDict()
        self._counts: dict[str, collections.Counter[str]] = {}
        self._lead = 0

    def route(self, question: str) -> str:
        return self.name

    @abc.abstractmethod
    def rewrite(self, questions: Sequence[str]) -> list[str]: ...

    def prepare(self, questions: Iterable[str]) -> None:
        while len(self._recent) > REMEMBERED:
            self._recent.popitem(last=False)
        new = []
        for question in dict.fromkeys(questions):
            if question in self._recent:
                self._recent.move_to_end(question)
            else:
                new.append(question)
        texts = self.rewrite(new)
        before, after = (self.nlp.pipe(map(tidy, side)) for side in (new, texts))
        for question, text, problem in zip(new, texts, map(objection, before, after), strict=True):
            clean = (text[:1].upper() + text[1:]).replace(" ?", "?")
            self._recent[question] = Rewrite(clean, problem, self.route(question))

    def add(self, pairs: Iterable[Pair], asked: set[str]) -> Iterator[Pair]:
        """`asked` has the image's questions so far, and gains the new ones."""
        for pair in pairs:
            rewrite = self._recent[pair.question]
            verdict = rewrite.objection or self._verdict(pair, rewrite.text, asked)
            self._counts.setdefault(rewrite.route, collections.Counter())[verdict] += 1
            if verdict == KEPT:
                asked.add(tidy(rewrite.text))
                yield pair._replace(question=rewrite.text, method=self.name)

    def _verdict(self, pair: Pair, text: str, asked: set[str]) -> str:
        if tidy(text) in asked:
            return "asked already"
        if leaks(pair.question, text, pair.answer):
            return "gives the answer"
        # T5 has its own turns of phrase, which must not come to mean yes.
        lead = self._lead + {"yes": 1, "no": -1}.get(pair.answer, 0)
        if abs(lead) > LEAD:
            return "would unbalance yes and no"
        self._lead = lead
        return KEPT

    def summary(self) -> str:
        lines = []
        for route, counts in sorted(self._counts.items()):
            kept, tried = counts[KEPT], counts.total()
            reasons = (f"{why} {count:,}" for why, count in counts.most_common() if why != KEPT)
            lines.append(
                f"{route}: kept {kept:,} of {tried:,} ({kept / tried:.0%}); "
                f"dropped: {', '.join(reasons) or 'none'}"
            )
        return "\n".join(lines) or f"{self.name}: no template question was chosen"


@dataclasses.dataclass
class Paraphrase(Method):
    name = "paraphrase"
    write: Generator

    def rewrite(self, questions: Sequence[str]) -> list[str]:
        prompts = [t5_prompts.paraphrase(text, self.rewriting.prompt) for text in questions]
        return self.write(prompts, TEMPERATURE, self.seed)


@dataclasses.dataclass
class BackTranslation(Method):
    name = "back_translation"
    leave: Generator
    come_back: Generator

    def route(self, question: str) -> str:
        return f"{self.name} through {self._language(question)}"

    def rewrite(self, questions: Sequence[str]) -> list[str]:
        languages = list(map(self._language, questions))
        english = ["English"] * len(questions)
        abroad = self.leave(list(map(t5_prompts.translate, questions, english, languages)))
        prompts = map(t5_prompts.translate, abroad, languages, english)
        back = iter(self.come_back(list(itertools.compress(prompts, abroad))))
        return [next(back) if text else "" for text in abroad]

    def _language(self, question: str) -> str:
        return dice(self.seed, question).choice(self.rewriting.languages)


def methods_for(rewriting: Rewriting, nlp: Language, seed: int) -> list[Method]:
    writer = functools.cache(open_generator)  # one checkpoint can serve in several places
    methods: list[Method] = []
    if rewriting.paraphraser:
        methods.append(Paraphrase(rewriting, nlp, seed, writer(rewriting.paraphraser)))
    if back := rewriting.translator:
        out = rewriting.outbound or back
        methods.append(BackTranslation(rewriting, nlp, seed, writer(out), writer(back)))
    return methods


def dice(seed: int, *keys: str) -> random.Random:
    return random.Random(repr((seed, *keys)))
