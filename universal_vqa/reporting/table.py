"""A table of scores, before it takes any format."""

import dataclasses
import functools
import statistics
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from universal_vqa.reporting.runs import MARKS

Heading = tuple[str, ...]  # a name, then what qualifies it


class Cell(NamedTuple):
    mean: Decimal  # with the digits that are shown
    spread: Decimal | None = None  # the sample standard deviation over seeds
    seeds: int | None = None
    marks: str = ""

    @classmethod
    def over_seeds(cls, scores: Sequence[float], marks: Iterable[str] = ()) -> "Cell":
        spread = Decimal(f"{statistics.stdev(scores):.2f}") if len(scores) > 1 else None
        return cls(Decimal(f"{statistics.fmean(scores):.2f}"), spread, len(scores), joined(marks))


def joined(marks: Iterable[str]) -> str:
    """Every mark that any of several scores has."""
    return "".join(filter("".join(marks).__contains__, MARKS))


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    subject: str  # what all its scores share
    rows: Sequence[Heading]
    columns: Sequence[Heading]
    cells: Mapping[tuple[Heading, Heading], Cell]
    notes: Sequence[str] = ()

    def upright(self) -> "Table":
        """With the longer list of headings down the side."""
        if len(self.rows) >= len(self.columns):
            return self
        cells = {(column, row): cell for (row, column), cell in self.cells.items()}
        return dataclasses.replace(self, rows=self.columns, columns=self.rows, cells=cells)

    def text(self, row: Heading, column: Heading) -> str:
        if not (cell := self.cells.get((row, column))):
            return ""
        spread = "" if cell.spread is None else f" ± {cell.spread}"
        seeds = f" ({cell.seeds})" if cell.seeds and len(self._seed_counts) > 1 else ""
        return f"{cell.mean}{spread}{seeds}{cell.marks}"

    @property
    def footnotes(self) -> list[str]:
        notes = explain_marks(cell.marks for cell in self.cells.values())
        if len(self._seed_counts) > 1:
            notes.append("Mean ± standard deviation over seeds, with their number in brackets.")
        elif count := max(self._seed_counts, default=0):
            over = f"Mean ± standard deviation over {count} seeds."
            notes.append(over if count > 1 else "One seed, so the spread is unknown.")
        return [*notes, *self.notes]

    @functools.cached_property
    def _seed_counts(self) -> set[int]:
        return {cell.seeds for cell in self.cells.values() if cell.seeds}


def explain_marks(marks: Iterable[str]) -> list[str]:
    return [f"{mark} {MARKS[mark].capitalize()}." for mark in joined(marks)]
