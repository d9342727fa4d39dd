"""A result as a table for the terminal."""

from collections.abc import Mapping
from typing import Any


def format_result(result: Mapping[str, Any]) -> str:
    heading = f"{result['dataset']}/{result['split']}: {result['count']:,} questions"
    if features := result.get("features"):
        heading += f", {features} features{' (oracle)' * (features == 'scene')}"
    if result.get("generated"):
        heading += ", generated data"
    if result.get("skipped"):
        heading += f", {result['skipped']:,} without features left out"
    if result.get("truncated"):
        heading += f", {result['truncated']:,} cut short"
    if result.get("trained_on_split"):
        heading += ", TRAINED ON THIS SPLIT"
    elif result.get("overlap"):
        heading += f", {result['overlap']:,} also in the training data"

    columns = {result.get("model", "score"): _rows(result)}
    if guess := result.get("guess"):
        columns[f"guess by {guess['by'].replace('_', ' ')}"] = _rows(guess)
    width = max(map(len, _rows(result)))
    lines = [" " * width + "".join(f"  {title:>8}" for title in columns)]
    for name in _rows(result):
        cells = (f"  {rows[name]:{max(8, len(title))}.2f}" for title, rows in columns.items())
        lines.append(f"{name:<{width}}" + "".join(cells))
    return "\n".join([heading, *(f"  {line}" for line in lines)])


def _rows(score: Mapping[str, Any]) -> dict[str, float]:
    groups = score["by_type"] | score["breakdowns"].get("query_type", {})
    by_type = {f"  {name}": value for name, value in groups.items()}
    return {score["metric"]: score["score"], **by_type, **score["measures"]}
