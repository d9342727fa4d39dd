"""A table of scores, before it takes any format."""

import dataclasses
import functools
import statistics
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from universal_vqa.reporting.runs import MARKS, ORACLE, name_features

Heading = tuple[str, ...]  # a name, then what qualifies it


class Cell(NamedTuple):
    mean: Decimal  # with the digits that are shown
    spread: Decimal | None = None  # the sample standard deviation over seeds
    seeds: int | None = None
    marks: str = ""
    standing: str = ""  # beside the other models' scores
    interval: tuple[float, float] | None = None  # at 95%, if there is one seed

    @classmethod
    def over_seeds(cls, scores: Sequence[float], marks: Iterable[str] = ()) -> Cell:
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

    def upright(self) -> Table:
        """With the longer list of headings down the side."""
        if len(self.rows) >= len(self.columns):
            return self
        cells = {(column, row): cell for (row, column), cell in self.cells.items()}
        return dataclasses.replace(self, rows=self.columns, columns=self.rows, cells=cells)

    def tidied(self) -> Table:
        """With what all its rows or all its columns say moved to the subject."""
        sides = (self.rows, self.columns)
        shared = [fact for s in sides for fact in s[0][1:] if all(fact in each[1:] for each in s)]

        def own(heading: Heading) -> Heading:
            return heading[0], *(fact for fact in heading[1:] if fact not in shared)

        subject = "; ".join([self.subject.removesuffix("."), *shared]) + "."
        rows, columns = ([own(heading) for heading in side] for side in sides)
        cells = {(own(row), own(column)): cell for (row, column), cell in self.cells.items()}
        return Table(self.title, subject, rows, columns, cells, self.notes)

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
        said = (self.subject, *(f for heading in (*self.rows, *self.columns) for f in heading))
        notes += [ORACLE] * any(name_features("scene") in text for text in said)
        return [*notes, *self.notes]

    @functools.cached_property
    def _seed_counts(self) -> set[int]:
        return {cell.seeds for cell in self.cells.values() if cell.seeds}


def explain_marks(marks: Iterable[str]) -> list[str]:
    return [f"{mark} {MARKS[mark].capitalize()}." for mark in joined(marks)]
