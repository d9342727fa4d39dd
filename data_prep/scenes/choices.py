"""The values that a template's node may take in one scene."""

import itertools
import random
from collections.abc import Sequence
from typing import Any

from data_prep.scenes.programs import FUNCTIONS, AmbiguousProgramError, ObjectSet, SceneSets
from data_prep.scenes.template import Node
from data_prep.scenes.world import ATTRIBUTES, RELATIONS

Description = tuple[str | None, ...]  # size, colour, material, shape; None says nothing
Choice = tuple[tuple[str | None, ...], Any]  # the slots' values, and what they select

ALL_DESCRIPTIONS = list(itertools.product(*((None, *values) for values in ATTRIBUTES.values())))
TRIVIAL_SHARE = 0.1  # of relations that rule out none of the described objects


class Choices:
    def __init__(self, scene: SceneSets, rng: random.Random):
        self.scene, self.rng = scene, rng
        self.matches: dict[Description, ObjectSet] = {}
        for bit, thing in scene.objects.items():
            for description in itertools.product(*((None, thing[name]) for name in ATTRIBUTES)):
                self.matches[description] = self.matches.get(description, 0) | bit
        self.absent = [each for each in ALL_DESCRIPTIONS if each not in self.matches]
        self._described: dict[tuple[Any, ...], list[Choice]] = {}

    def for_node(self, node: Node, inputs: Sequence[Any]) -> list[Choice]:
        """A describing node's results come before its ending: they are the sets selected."""
        if not node.describes:
            return self._plain(node, inputs)
        key = (node.type, node.empty, inputs[0])
        if key not in self._described:
            choices = (self._related if node.relates else self._filtered)(node, inputs[0])
            for i in node.empty:
                choices = [choice for choice in choices if choice[0][i - 4] is None]
            self._described[key] = choices
        return self._described[key]

    def result(self, node: Node, inputs: list[Any], values: list[Any], anywhere: bool) -> Any:
        """A filled node's result. With `anywhere`, its relation holds of every object."""
        scene = self.scene
        if not node.describes:
            return scene.everything if anywhere else FUNCTIONS[node.type](scene, *inputs, *values)
        found = self.matches.get(tuple(values[-4:]), 0)
        if not anywhere:
            found &= scene.related[inputs[0], values[0]] if node.relates else inputs[0]
        return FUNCTIONS[node.ending](scene, found) if node.ending else found

    def _plain(self, node: Node, inputs: Sequence[Any]) -> list[Choice]:
        function = FUNCTIONS[node.type]
        if node.slots:
            values = ATTRIBUTES.get(node.type.removeprefix("filter_"), RELATIONS)
            return [((value,), function(self.scene, *inputs, value)) for value in values]
        try:
            return [((), function(self.scene, *inputs))]
        except AmbiguousProgramError:
            return []

    def _filtered(self, node: Node, objects: ObjectSet) -> list[Choice]:
        choices = [(description, match & objects) for description, match in self.matches.items()]
        single = [choice for choice in choices if choice[1].bit_count() == 1]
        if node.ending == "unique":
            return single
        # Descriptions of nothing in the scene make "no" and 0 common enough.
        extra = sum(bool(found) for _, found in choices) if node.ending == "exist" else len(single)
        choices += [(description, 0) for description in self.rng.choices(self.absent, k=extra)]
        return choices if node.ending else [choice for choice in choices if any(choice[0])]

    def _related(self, node: Node, anchor: ObjectSet) -> list[Choice]:
        telling: list[Choice] = []
        trivial: list[Choice] = []
        fewest, most = {"unique": (1, 1), None: (1, 64)}.get(node.ending, (0, 64))
        for relation in RELATIONS:
            there = self.scene.related[anchor, relation]
            for description, match in self.matches.items():
                found = match & there
                if fewest <= found.bit_count() <= most:
                    kind = trivial if found == match else telling
                    kind.append(((relation, *description), found))
        wanted = round(len(telling) * TRIVIAL_SHARE / (1 - TRIVIAL_SHARE))
        return telling + self.rng.sample(trivial, min(wanted, len(trivial)))
