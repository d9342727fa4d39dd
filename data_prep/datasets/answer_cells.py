"""The answers in a row of the user's table: one, several, or a score for each."""

import contextlib
import re
from typing import Any

from data_prep.datasets.columns import columns_for, list_in, spell_answer
from data_prep.datasets.rows import Row


def answers_in(row: Row) -> tuple[list[str], dict[str, float]]:
    """The answers, and their scores if the row gives any, the best first."""
    names = columns_for(row.cells, "answer")
    if len(names) == 1 and (scores := _scores(row.cells[names[0]])) is not None:
        if not all(0 < score <= 1 for score in scores.values()):
            raise row.error(f"the scores in {names[0]} must lie between 0 and 1.")
        return list(scores), scores
    answers = (_text(row, name, answer) for name in names for answer in _listed(row, name))
    return list(filter(None, answers)), {}


def _scores(cell: Any) -> dict[str, float] | None:
    """LXMERT's labels, as in {"green": 1, "teal": 0.3}."""
    if isinstance(cell, dict) and "answer" not in cell:
        with contextlib.suppress(TypeError, ValueError):
            pairs = [(spell_answer(str(answer)), float(s or 0)) for answer, s in cell.items()]
            return dict(sorted(filter(all, pairs), key=lambda pair: -pair[1]))
    return None


def _text(row: Row, name: str, answer: Any) -> str:
    answer = answer.get("answer", answer) if isinstance(answer, dict) else answer
    if not isinstance(answer, str | int | float | None):
        raise row.error(f"{name} must be text, a number, true, false or a list of those.")
    return "" if answer is None else spell_answer(str(answer))


def _listed(row: Row, name: str) -> list[Any]:
    if (items := list_in(row, name)) is not None:
        return items
    if not isinstance(cell := row.cells[name], str) or name != "answers":
        return [cell]
    if "|" not in cell and re.search(r";|\D,|,\D", cell):
        raise row.error(
            f"{cell!r} could be one answer or several. Put | between answers, or name the column "
            "`answer` if there is one."
        )
    return cell.split("|")
