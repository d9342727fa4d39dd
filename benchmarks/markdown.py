"""The rows of `table.py` as Markdown. What was not measured is left blank."""

import collections
import statistics
from collections.abc import Iterable
from typing import Any

Row = dict[str, Any]
Cell = dict[str, Row]  # one model, shape and batch, by mode
Line = dict[str, Any]  # by column


def tables(rows: list[Row]) -> str:
    cells: dict[tuple[str, ...], Cell] = collections.defaultdict(dict)
    commands = []
    for row in rows:
        if "model" in row:
            *where, mode = row["job"].split("/")
            cells[tuple(where)][mode] = row
        else:
            figures = (f"{key} {row[key]}" for key in row if key not in ("job", "device"))
            commands.append({"Job": row["job"], "Figures": ", ".join(figures)})

    def lines(of: Any) -> list[Line]:
        made = ((where, of(cell)) for where, cell in cells.items())
        names = ("Model", "Shape", "Batch")
        return [dict(zip(names, where, strict=True)) | line for where, line in made if line]

    parts = [_table(lines(_training)), *_means(cells.values()), _table(lines(_inference))]
    return "\n\n".join(filter(None, [*parts, _table(commands)]))


def _best_peer(cell: Cell) -> Row:
    peers = (row for mode, row in cell.items() if mode.startswith("peer"))
    return min(peers, key=lambda row: row["ms"], default={})


def _training(cell: Cell) -> Line:
    if not (step := cell.get("step")):
        return {}
    peer = _best_peer(cell)
    runs = [cell[mode] for mode in ("step", "resident", "streaming") if mode in cell]

    def share(mode: str) -> str | None:
        return f"{step['ms'] / cell[mode]['ms']:.0%}" if mode in cell else None

    return {
        "Peer, ms": peer.get("ms"),
        "Step, ms": step["ms"],
        "Ratio": f"{peer['ms'] / step['ms']:.2f}" if peer else None,
        "Floor": f"{step['floor_share']:.0%}",
        "Resident": share("resident"),
        "Streaming": share("streaming"),
        "Peer's host, MB": peer.get("peak_mb"),
        "Host, MB": max(row["peak_mb"] for row in runs),
        "Device, MB": max(row["device_peak_mb"] or 0 for row in runs) or None,
    }


def _inference(cell: Cell) -> Line:
    columns = {
        "Evaluation, questions/s": "questions_per_s",
        "Host, MB": "peak_mb",
        "Device, MB": "device_peak_mb",
        "`answer`, ms": "answer_ms",
        "Longest question, ms": "longest_answer_ms",
    }
    row = cell.get("inference")
    return {column: row[key] for column, key in columns.items()} if row else {}


def _means(cells: Iterable[Cell]) -> list[str]:
    ratios = collections.defaultdict(list)
    for cell in cells:
        if (peer := _best_peer(cell)) and (step := cell.get("step")):
            ratios[step["batch"]].append(peer["ms"] / step["ms"])
    return [
        f"At batch {batch}, the geometric mean of {len(each)} ratios is "
        f"{statistics.geometric_mean(each):.2f}."
        for batch, each in ratios.items()
    ]


def _table(lines: list[Line]) -> str:
    if not lines:
        return ""
    columns = [column for column in lines[0] if any(line[column] for line in lines)]
    body = ([_shown(line[column]) for column in columns] for line in lines)
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *body))


def _shown(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
