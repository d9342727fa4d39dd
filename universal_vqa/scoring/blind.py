"""Answering without the picture, by rules that have not seen the scored answers."""

import collections
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from universal_vqa.scoring.intervals import Marks
from universal_vqa.scoring.score import Labelled
from universal_vqa.scoring.summary import Guess, Scorer, main_answer
from universal_vqa.scoring.vqa_text import respelled

AUXILIARIES = frozenset(
    "am is are was were do does did has have had can could will would should may might".split()  # noqa: SIM905
)
OPENING_WORDS = 4
FEWEST_EXAMPLES = 5  # of an opening

Opening = tuple[str, ...]


def strongest_guess(
    scorer: Scorer, model: Marks, numbers: str, learned: Mapping[str, Sequence[str]]
) -> Guess:
    """The best of a fixed rule and of the `learned` guesses, which are by what they go by.
    `numbers` is how the dataset spells them."""
    guesses = {**learned, "rule": respelled(map(by_rule, scorer.questions), numbers)}
    marked = {name: scorer(answers) for name, answers in guesses.items()}
    best = max(marked, key=lambda name: marked[name].score.score)
    return Guess(by=best, **msgspec.structs.asdict(marked[best].as_baseline(model)))


def by_rule(question: Labelled) -> str:
    """The commonest answer that people give to each kind of question."""
    text = question.text.lower().lstrip()
    if text.partition(" ")[0] in AUXILIARIES:
        return "yes"
    return "2" if "how many" in text else "white"


def by_wording(questions: Iterable[Labelled], examples: Iterable[Labelled]) -> list[str]:
    """The commonest answer of the examples that read the same, or else begin most alike."""
    counts = collections.defaultdict[Opening, collections.Counter[str]](collections.Counter)
    for example in examples:
        answer = main_answer(example)
        for opening in _openings(example.text):
            counts[opening][answer] += 1
    usual = {
        opening: answers.most_common(1)[0][0]
        for opening, answers in counts.items()
        if answers.total() >= FEWEST_EXAMPLES
    }
    return [next(filter(None, map(usual.get, _openings(q.text))), "") for q in questions]


def _openings(question: str) -> list[Opening]:
    """The longest first."""
    words = tuple(question.lower().rstrip("?. ").split())
    return [words, *(words[:count] for count in range(min(OPENING_WORDS, len(words) - 1), -1, -1))]
