"""Questions about scenes: a search for fillings that are unambiguous and keep answers balanced."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

from data_prep.scenes.choices import Choices
from data_prep.scenes.programs import FUNCTIONS, AmbiguousProgramError, SceneSets, answer_text
from data_prep.scenes.template import Filling, Template
from data_prep.scenes.wording import word_question
from data_prep.scenes.world import Scene

QUESTIONS_PER_SCENE = 10  # in CLEVR
SEARCH_BUDGET = 300  # choices tried before a template counts as impossible on a scene
TRIES_PER_NODE = 6  # so that one poor early choice cannot spend the whole budget


class AnswerBalance:
    """One template's answers so far, and those that it may give next."""

    def __init__(self, answers: Sequence[str]):
        self.tally = dict.fromkeys(answers, 0)
        self.total = 0
        self.allowed = set(answers)

    def add(self, answer: str) -> None:
        self.tally[answer] += 1
        self.total += 1
        counts = sorted(self.tally.values())
        limit = min(1.1 * counts[-2], 5 * max(counts[len(counts) // 2], 5))
        self.allowed = {answer for answer, count in self.tally.items() if count <= limit}


class Questioner:
    """Asks about scene after scene, evening out the templates and each template's answers."""

    def __init__(self, templates: Sequence[Template], rng: random.Random):
        self.rng = rng
        self.balances = {template: AnswerBalance(template.answers) for template in templates}

    def ask(self, scene: Scene, most: int = QUESTIONS_PER_SCENE) -> list[dict[str, Any]]:
        """Questions in CLEVR's format, each from another template."""
        choices = Choices(SceneSets(scene), self.rng)
        questions = []
        for template in sorted(self.balances, key=lambda template: self.balances[template].total):
            if question := self._ask_one(template, choices):
                questions.append(question)
                if len(questions) == most:
                    break
        return questions

    def _ask_one(self, template: Template, choices: Choices) -> dict[str, Any] | None:
        balance = self.balances[template]
        # Elsewhere CLEVR tolerates a relation that changes nothing; `Choices` keeps those rare.
        strict = any(node.type == "relate" for node in template.nodes)
        for filling, results in _fillings(template, choices, self.rng):
            if (answer := answer_text(results[-1])) not in balance.allowed:
                continue
            if strict and _has_idle_relation(template, filling, results, choices):
                continue
            balance.add(answer)
            return {
                "question": word_question(template, filling, self.rng),
                "answer": answer,
                "question_family_index": template.index,
                "program": [step._asdict() for step in template.program(filling)],
            }
        return None


def _fillings(
    template: Template, choices: Choices, rng: random.Random
) -> Iterator[tuple[Filling, list[Any]]]:
    """Fillings that meet the template's constraints, with each node's result, depth first."""
    nodes = template.nodes
    filling: dict[str, str | None] = {}
    results: list[Any] = [None] * len(nodes)
    selected: list[Any] = [None] * len(nodes)
    # Forbidding equal counts would leave "no" as the only answer, so compare what was counted.
    compared = selected if nodes[-1].type == "equal_integer" else results
    budget = SEARCH_BUDGET

    def fill(position: int) -> Iterator[tuple[Filling, list[Any]]]:
        nonlocal budget
        node, is_last = nodes[position], position == len(nodes) - 1
        options = choices.for_node(node, [results[i] for i in node.inputs])
        tries = SEARCH_BUDGET if position == 1 or is_last else TRIES_PER_NODE
        for values, found in _shuffled(options, tries, rng):
            if (budget := budget - 1) < 0:
                return
            selected[position] = found
            results[position] = FUNCTIONS[node.ending](None, found) if node.ending else found
            if node.differs_from and compared[position] in [compared[i] for i in node.differs_from]:
                continue
            filling.update(zip(node.slots, values, strict=True))
            yield from [(filling, results)] if is_last else fill(position + 1)

    return fill(0)


def _has_idle_relation(
    template: Template, filling: Filling, results: list[Any], choices: Choices
) -> bool:
    """Whether the answer survives putting the whole scene in the place of some relation."""
    for start, relation in enumerate(template.nodes):
        if relation.relates or relation.type == "relate":
            changed = results[:start]
            try:
                for node in template.nodes[start:]:
                    inputs = [changed[i] for i in node.inputs]
                    values = [filling[slot] for slot in node.slots]
                    changed.append(choices.result(node, inputs, values, node is relation))
            except AmbiguousProgramError:
                continue
            if changed[-1] == results[-1]:
                return True
    return False


def _shuffled(options: list[Any], most: int, rng: random.Random) -> Iterator[Any]:
    """Shuffles lazily, because the search usually takes the first option."""
    options = options.copy()
    for _ in range(min(most, len(options))):
        i = int(rng.random() * len(options))
        options[i], options[-1] = options[-1], options[i]
        yield options.pop()
