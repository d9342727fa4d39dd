"""The papers' own scores. They have their own tables, files and plot, apart from ours."""

import statistics
import tomllib
from decimal import Decimal
from pathlib import Path

from universal_vqa.reporting.table import Cell, Table


def published_tables() -> list[Table]:
    text = Path(__file__).with_suffix(".toml").read_text("utf-8")
    tables = []
    for table in tomllib.loads(text, parse_float=Decimal)["table"]:
        rows, columns = ([(name,) for name in table[side]] for side in ("rows", "columns"))
        cells: dict = {
            (row, column): Cell(score)
            for row, scores in zip(rows, table["rows"].values(), strict=True)
            for column, score in zip(columns, scores, strict=True)
        }
        subject = f"Published, not measured here. {table['subject']}"
        tables.append(Table(table["title"], subject, rows, columns, cells, table.get("notes", ())))
    return tables


def domain_means(comparison: Table) -> dict[str, tuple[Cell, Cell]]:
    """Each model's mean in Table 2 over the natural datasets, and over the synthetic ones."""
    synthetic = [row for row in comparison.rows if row[0].startswith("CLEVR")]
    natural = [row for row in comparison.rows if row not in [*synthetic, ("Mean",)]]

    def mean(rows: list, model: tuple[str, ...]) -> Cell:
        return Cell(statistics.mean(comparison.cells[row, model].mean for row in rows))

    return {m[0]: (mean(natural, m), mean(synthetic, m)) for m in comparison.columns}
