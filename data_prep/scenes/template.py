"""Question templates in CLEVR's public JSON format: reading them, and filling them in."""

import dataclasses
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from data_prep.scenes.programs import FUNCTIONS, Step
from data_prep.scenes.world import ATTRIBUTES, MAX_OBJECTS
from universal_vqa.errors import UserError

BUILT_IN = Path(__file__).parent / "templates"
SLOT = re.compile(r"<\w+>")

Filling = Mapping[str, str | None]  # slot name -> value; None leaves the slot empty

_DESCRIBING = re.compile(r"(relate_)?filter(?:_(unique|count|exist))?")
_YES_OR_NO = ("exist", "equal_", "less_than", "greater_than")


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """One node of a template. A describing node stands for several program steps."""

    type: str
    inputs: tuple[int, ...]
    slots: tuple[str, ...]
    describes: bool  # its last four slots are a size, a colour, a material and a shape
    relates: bool  # a describing node whose first slot is a relation
    ending: str | None  # a describing node's last step: unique, count or exist
    empty: tuple[int, ...]  # which of the four attribute slots must stay empty
    differs_from: tuple[int, ...]  # earlier nodes whose results this one must not repeat


@dataclasses.dataclass(frozen=True, eq=False)
class Template:
    index: int
    texts: tuple[str, ...]
    nodes: tuple[Node, ...]
    shape_slots: frozenset[str]
    answers: tuple[str, ...]  # all that its last node can give

    def program(self, filling: Filling) -> list[Step]:
        steps: list[Step] = []
        last_step: list[int] = []  # of each node
        for node in self.nodes:
            inputs = [last_step[i] for i in node.inputs]
            for function, values in _expand(node, filling):
                steps.append(Step(function, inputs, values))
                inputs = [len(steps) - 1]
            last_step.append(inputs[0])
        return steps


def _expand(node: Node, filling: Filling) -> list[tuple[str, list[str]]]:
    values = [filling[slot] for slot in node.slots]
    if not node.describes:
        return [(node.type, [value for value in values if value])]
    functions = ["relate"] * node.relates + [f"filter_{attribute}" for attribute in ATTRIBUTES]
    steps = [(f, [value]) for f, value in zip(functions, values, strict=True) if value]
    return [*steps, (node.ending, [])] if node.ending else steps


def load_templates(folder: Path) -> list[Template]:
    """The templates in a folder or below it, in the order of their files' names."""
    templates: list[Template] = []
    for path in sorted(folder.rglob("*.json")):
        try:
            entries = json.loads(path.read_bytes())
            if isinstance(entries, list):  # the metadata and synonyms beside them are dicts
                for entry in entries:
                    templates.append(_parse(entry, index=len(templates)))
        except KeyError as error:
            raise UserError(f"{path}: a template lacks the field {error}.") from error
        except (ValueError, TypeError, IndexError) as error:
            raise UserError(f"{path} is not a list of CLEVR templates: {error}") from error
    if not templates:
        raise UserError(f"{folder} holds no JSON file with a list of CLEVR question templates.")
    return templates


def _parse(entry: dict[str, Any], index: int) -> Template:
    empty, unequal = set(), []
    for constraint in entry["constraints"]:
        if constraint["type"] == "NULL":
            empty.update(constraint["params"])
        elif constraint["type"] == "OUT_NEQ":
            unequal.append(sorted(constraint["params"]))
        else:
            raise ValueError(f"the constraint {constraint['type']} is neither NULL nor OUT_NEQ")
    nodes = tuple(_parse_node(node, i, empty, unequal) for i, node in enumerate(entry["nodes"]))
    slots = {slot for node in nodes for slot in node.slots}
    if not isinstance(entry["text"], list) or not entry["text"]:
        raise ValueError("`text` must be a list of wordings")
    if unknown := {slot for text in entry["text"] for slot in SLOT.findall(text)} - slots:
        raise ValueError(f"no node fills {', '.join(sorted(unknown))}")
    shape_slots = frozenset(slot["name"] for slot in entry["params"] if slot["type"] == "Shape")
    return Template(index, tuple(entry["text"]), nodes, shape_slots, _answers(nodes[-1]))


def _parse_node(
    node: dict[str, Any], position: int, empty: set[str], unequal: list[list[int]]
) -> Node:
    kind, slots = node["type"], tuple(node.get("side_inputs", ()))
    describing = _DESCRIBING.fullmatch(kind)
    relates = bool(describing and describing[1])
    if not describing and kind not in FUNCTIONS:
        raise ValueError(f"there is no node type {kind!r}")
    needed = 4 + relates if describing else int(kind.startswith(("relate", "filter_")))
    if len(slots) != needed:
        raise ValueError(f"a {kind} node takes {needed} side_inputs, not {len(slots)}")
    if not all(0 <= i < position for i in node["inputs"]):
        raise ValueError(f"the inputs of node {position} are not all earlier nodes")
    return Node(
        type=kind,
        inputs=tuple(node["inputs"]),
        slots=slots,
        describes=bool(describing),
        relates=relates,
        ending=describing[2] if describing else None,
        empty=tuple(i for i, slot in enumerate(slots[-4:]) if slot in empty),
        differs_from=tuple(earlier for earlier, later in unequal if later == position),
    )


def _answers(last: Node) -> tuple[str, ...]:
    function = last.ending or last.type
    if function == "count":
        return tuple(map(str, range(MAX_OBJECTS + 1)))
    if function.startswith("query_"):
        return ATTRIBUTES[function.removeprefix("query_")]
    if function.startswith(_YES_OR_NO):
        return ("yes", "no")
    raise ValueError(f"a template ends in {last.type}, which gives no answer")
