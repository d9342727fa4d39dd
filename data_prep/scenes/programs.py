"""CLEVR's functional programs, and an executor for them.

A set of objects is an integer with one bit per object; a single object is a set with one bit.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from data_prep.scenes.world import ATTRIBUTES, Scene

ObjectSet = int
Value = int | bool | str


class AmbiguousProgramError(Exception):
    """A program says "the" of something that is absent, or that is there more than once."""


class Step(NamedTuple):
    function: str
    inputs: Sequence[int] = ()  # positions of earlier steps
    value_inputs: Sequence[str] = ()


class SceneSets:
    """The sets of a scene's objects that programs ask for."""

    def __init__(self, scene: Scene):
        self.objects = {1 << i: thing for i, thing in enumerate(scene["objects"])}
        self.everything = sum(self.objects)
        self.having = {value: 0 for values in ATTRIBUTES.values() for value in values}
        for bit, thing in self.objects.items():
            for attribute in ATTRIBUTES:
                self.having[thing[attribute]] |= bit
        self.related = {
            (1 << i, relation): sum(1 << j for j in others)
            for relation, rows in scene["relationships"].items()
            for i, others in enumerate(rows)
        }


def _unique(_: SceneSets, objects: ObjectSet) -> ObjectSet:
    if objects.bit_count() != 1:
        raise AmbiguousProgramError
    return objects


def _of_two(function: Callable[[Any, Any], Value]) -> Callable[..., Value]:
    return lambda _, a, b: function(a, b)


def _attribute_functions(name: str) -> dict[str, Callable[..., Value]]:
    return {
        f"filter_{name}": lambda scene, objects, value: objects & scene.having[value],
        f"query_{name}": lambda scene, one: scene.objects[one][name],
        f"same_{name}": lambda scene, one: scene.having[scene.objects[one][name]] & ~one,
        f"equal_{name}": _of_two(operator.eq),
    }


# Each takes the scene, then the results of its inputs, then its values.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "scene": lambda scene: scene.everything,
    "unique": _unique,
    "relate": lambda scene, one, relation: scene.related[one, relation],
    "count": lambda _, objects: objects.bit_count(),
    "exist": lambda _, objects: objects != 0,
    "union": _of_two(operator.or_),
    "intersect": _of_two(operator.and_),
    "equal_integer": _of_two(operator.eq),
    "equal_object": _of_two(operator.eq),
    "less_than": _of_two(operator.lt),
    "greater_than": _of_two(operator.gt),
    **{name: f for attribute in ATTRIBUTES for name, f in _attribute_functions(attribute).items()},
}


def execute(program: Sequence[Step], scene: SceneSets) -> str:
    """The program's answer, spelled as in CLEVR's files."""
    results: list[Value] = []
    for function, inputs, values in program:
        results.append(FUNCTIONS[function](scene, *(results[i] for i in inputs), *values))
    return answer_text(results[-1])


def answer_text(value: Value) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)
