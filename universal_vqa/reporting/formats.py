"""Tables as Markdown, CSV and LaTeX. Whatever a name holds, it stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from universal_vqa.files import inert
from universal_vqa.reporting.runs import MARKS
from universal_vqa.reporting.table import Heading, Table

# An underscore within a word means nothing. The last three would start a link.
MARKDOWN_SPECIAL = re.compile(
    r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@", re.IGNORECASE
)
LATEX_SPECIAL = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # which `\\` would take as its own
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "§": r"\S{}",
        "¶": r"\P{}",
        "‖": r"$\|$",
    }
)


def one_line(text: str) -> str:
    """Without the control characters that would end a row or break an SVG file."""
    return "".join(c if c.isprintable() else " " for c in text).strip()


def as_markdown(tables: Iterable[Table]) -> str:
    def escape(text: str) -> str:
        return MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text))

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = []
    for table in tables:
        lines += [f"## {escape(table.title)}", "", escape(table.subject), ""]
        lines.append(line(["", *(escape(_inline(column)) for column in table.columns)]))
        lines.append(line(["---", *["---:"] * len(table.columns)]))
        for row in table.rows:
            lines.append(line([escape(_inline(row)), *(table.text(row, c) for c in table.columns)]))
        lines += ["", *(f"{escape(note)}\n" for note in table.footnotes)]
    return "\n".join(lines)


def as_latex(tables: Iterable[Table]) -> str:
    def escape(text: str) -> str:
        return one_line(text).translate(LATEX_SPECIAL)

    def stack(lines: Sequence[str], side: str) -> str:
        name, *facts = map(escape, lines)
        stacked = r" \\ ".join([name, *(rf"\scriptsize {fact}" for fact in facts)])
        return rf"\shortstack[{side}]{{{stacked}}}" if facts else name

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [r"% Needs \usepackage{adjustbox,booktabs}."]
    for table in tables:
        caption = escape(" ".join([f"{table.title}.", table.subject, *table.footnotes]))
        lines += ["", r"\begin{table}[htbp]", r"\centering", rf"\caption{{{caption}}}"]
        lines += [r"\begin{adjustbox}{max totalsize={\linewidth}{0.8\textheight}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}", r"\toprule"]
        lines += [line(["", *(stack(column, "r") for column in table.columns)]), r"\midrule"]
        for row in table.rows:
            head = stack([row[0], "; ".join(row[1:])] if row[1:] else row, "l")
            lines.append(line([head, *(escape(table.text(row, c)) for c in table.columns)]))
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def as_csv(tables: Iterable[Table]) -> str:
    """A line for each cell, so that numbers stay numbers."""
    header = ["table", "subject", "row", "column", "mean", "spread", "seeds", "caveats"]
    lines: list[Sequence] = [header]
    for table in tables:
        for (row, column), cell in table.cells.items():
            place = table.title, table.subject, _inline(row), _inline(column)
            lines.append([*place, cell.mean, cell.spread, cell.seeds, caveats(cell.marks)])
    return csv_lines(lines)


def csv_lines(lines: Iterable[Sequence]) -> str:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(
        [inert(one_line(value)) if isinstance(value, str) else value for value in line]
        for line in lines
    )
    return file.getvalue()


def caveats(marks: str) -> str:
    return "; ".join(MARKS[mark] for mark in marks)


def _inline(heading: Heading) -> str:
    name, *facts = heading
    return f"{name}: {'; '.join(facts)}" if facts else name
