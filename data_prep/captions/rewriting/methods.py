"""The two ways in which T5 rewrites a question, and the count of what each may keep.

Left to itself, a stock T5 copies a question or answers it. Made to begin with other words, it has
to rebuild the rest. So it is given one opening after another, until a text passes the check.
"""

import abc
import collections
import dataclasses
import functools
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

from spacy.language import Language

from data_prep.captions.records import Pair
from data_prep.captions.rewriting.check import leaks, objection, tidy
from data_prep.captions.rewriting.frames import framing_of, openings_for
from data_prep.captions.rewriting.options import Rewriting
from universal_vqa.inference.generator import open_generator
from universal_vqa.text import t5_prompts
from universal_vqa.text.t5_decoding import Generator

OPENINGS_TRIED = 3
REMEMBERED = 100_000  # questions, for each method
LEAD = 5  # how far the yes answers that a method adds may run ahead of the no answers, or behind
KEPT = "kept"


class Rewrite(NamedTuple):
    text: str
    objection: str


@dataclasses.dataclass
class Method(abc.ABC):
    """One way of rewriting, with what it has written lately and how that fared."""

    name: ClassVar[str]
    rewriting: Rewriting
    nlp: Language
    seed: int
    write: Generator

    def __post_init__(self) -> None:
        self._recent: collections.OrderedDict[str, Rewrite] = collections.OrderedDict()
        self._counts: dict[str, collections.Counter[str]] = collections.defaultdict(
            collections.Counter
        )
        self._written: collections.Counter[str] = collections.Counter()
        self._lead = 0

    def route(self, question: str) -> str:
        """The name under which it is counted."""
        return self.name

    @abc.abstractmethod
    def prompts(self, questions: Sequence[str]) -> list[str]:
        """What `write` reads for each. Empty if there is nothing to read."""

    def openings(self, question: str) -> list[str]:
        """In the order of trying. With the empty one, T5 begins as it likes."""
        others = openings_for(question)
        dice(self.seed, self.name, question).shuffle(others)
        return ["", *others[:OPENINGS_TRIED]]

    def hint(self, question: str) -> str:
        return ""

    def prepare(self, questions: Iterable[str]) -> None:
        while len(self._recent) > REMEMBERED:
            self._recent.popitem(last=False)
        new = []
        for question in dict.fromkeys(questions):
            if question in self._recent:
                self._recent.move_to_end(question)
            else:
                new.append(question)
        self._recent.update(self._search(new))

    def _search(self, questions: Sequence[str]) -> dict[str, Rewrite]:
        """For each, the first text that passes, or else the last."""
        found = dict.fromkeys(questions, Rewrite("", "no question"))
        prompts = dict(zip(questions, self.prompts(questions), strict=True))
        parsed = dict(zip(questions, self.nlp.pipe(map(tidy, questions)), strict=True))
        untried = {question: self.openings(question) for question in questions if prompts[question]}
        while waiting := [q for q, openings in untried.items() if openings and found[q].objection]:
            tries = ((prompts[q], untried[q].pop(0), self.hint(q)) for q in waiting)
            texts = self.write(*zip(*tries, strict=True))
            self._written.update(map(self.route, waiting))
            docs = self.nlp.pipe(map(tidy, texts))
            for question, text, doc in zip(waiting, texts, docs, strict=True):
                clean = (text[:1].upper() + text[1:]).replace(" ?", "?")
                found[question] = Rewrite(clean, objection(parsed[question], doc))
        return found

    def add(self, pairs: Iterable[Pair], asked: set[str]) -> Iterator[Pair]:
        """`asked` has the image's questions so far, and gains the new ones."""
        for pair in pairs:
            rewrite = self._recent[pair.question]
            verdict = rewrite.objection or self._verdict(pair, rewrite.text, asked)
            self._counts[self.route(pair.question)][verdict] += 1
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
                f"{route}: kept {kept:,} of {tried:,} ({kept / tried:.0%}), "
                f"from {self._written[route]:,} texts; dropped: {', '.join(reasons) or 'none'}"
            )
        return "\n".join(lines) or f"{self.name}: no template question was chosen"


class Paraphrase(Method):
    name = "paraphrase"

    def prompts(self, questions: Sequence[str]) -> list[str]:
        return [t5_prompts.paraphrase(text, self.rewriting.prompt) for text in questions]

    def openings(self, question: str) -> list[str]:
        only_copies = self.rewriting.prompt == t5_prompts.REPEAT
        return [opening for opening in super().openings(question) if opening or not only_copies]


@dataclasses.dataclass
class BackTranslation(Method):
    name = "back_translation"
    leave: Generator

    def route(self, question: str) -> str:
        return f"{self.name} through {self._language(question)}"

    def prompts(self, questions: Sequence[str]) -> list[str]:
        languages = list(map(self._language, questions))
        english = ["English"] * len(questions)
        abroad = self.leave(
            list(map(t5_prompts.translate, questions, english, languages, strict=True))
        )
        prompts = map(t5_prompts.translate, abroad, languages, english, strict=True)
        return [prompt if text else "" for prompt, text in zip(prompts, abroad, strict=True)]

    def hint(self, question: str) -> str:
        """What follows the opening. Unaided, a small model loses the nouns on its way back."""
        framing = framing_of(question.lower())
        return question[framing.end :].strip(" ?") if framing else ""

    def _language(self, question: str) -> str:
        return dice(self.seed, question).choice(self.rewriting.languages)


def methods_for(rewriting: Rewriting, nlp: Language, seed: int) -> list[Method]:
    writer = functools.cache(open_generator)  # one checkpoint can serve in several places
    methods: list[Method] = []
    if rewriting.paraphraser:
        methods.append(Paraphrase(rewriting, nlp, seed, writer(rewriting.paraphraser)))
    if back := rewriting.translator:
        out = rewriting.outbound or back
        methods.append(BackTranslation(rewriting, nlp, seed, writer(back), writer(out)))
    return methods


def dice(seed: int, *keys: str) -> random.Random:
    return random.Random(repr((seed, *keys)))
