"""A result as a table for the terminal."""

from collections.abc import Mapping
from typing import Any


def format_result(result: Mapping[str, Any]) -> str:
    heading = f"{result['dataset']}/{result['split']}: {result['count']:,} questions"
    if features := result.get("features"):
        heading += f", {features} features{' (oracle)' if features == 'scene' else ''}"
    if result.get("generated"):
        heading += ", generated data"
    if result.get("skipped"):
        heading += f", {result['skipped']:,} without features left out"
    if result.get("truncated"):
        heading += f", {result['truncated']:,} cut short"
    if result.get("trained_on_split"):
        heading += ", TRAINED ON THIS SPLIT"

    columns = {result.get("model", "score"): _rows(result)}
    if before := result.get("before"):
        columns["before adapting"] = _rows(before)
    if guess := result.get("guess"):
        columns[f"guess by {guess['by'].replace('_', ' ')}"] = _rows(guess)
    width = max(map(len, _rows(result)))
    lines = [" " * width + "".join(f"  {title:>8}" for title in columns)]
    for name in _rows(result):
        cells = (f"  {rows[name]:{max(8, len(title))}.2f}" for title, rows in columns.items())
        lines.append(f"{name:<{width}}" + "".join(cells))
    if result.get("seen_in_pretraining"):
        lines.append("SEEN IN ITS TRAINING: the pretrained model learned from COCO's pictures")
    elif "overlap" in result:  # a run's score, and not a file's
        lines.append(_overlap(result["overlap"], result["seen_images"]))
    if zero_shot := result.get("zero_shot"):
        lines += _baselines(result["score"], zero_shot)
    return "\n".join([heading, *(f"  {line}" for line in lines)])


def leak_note(zero_shot: Mapping[str, Any]) -> str:
    """What, if anything, keeps a score from being wholly zero-shot."""
    if (count := zero_shot["captioned_images"]) is None:
        return "not checked against the training pictures"
    how = "as chosen" if zero_shot["captions_kept"] else "NOT ZERO-SHOT"
    return f"{how}: {count:,} of its images had captions in training" if count else ""


def _overlap(*counts: int | None) -> str:
    questions, pictures = ("unknown" if count is None else f"{count:,}" for count in counts)
    return f"also in the training data: questions {questions}, pictures {pictures}"


def _baselines(score: float, zero_shot: Mapping[str, Any]) -> list[str]:
    blind = zero_shot["shuffled_images"]
    lines = [
        f"exact match {zero_shot['exact_match']:.2f}; with shuffled images {blind:.2f}; "
        f'always "yes" {zero_shot["always_yes"]:.2f}'
    ]
    if zero_shot["interval"] is not None:
        lines.append(
            f"95% intervals: score {score:.2f} +- {zero_shot['interval']:.2f}; "
            f"gain over shuffled images {score - blind:.2f} +- {zero_shot['gain_interval']:.2f}"
        )
    return [*lines, *filter(None, [leak_note(zero_shot)])]


def _rows(score: Mapping[str, Any]) -> dict[str, float]:
    groups = score["by_type"] | score["breakdowns"].get("query_type", {})
    by_type = {f"  {name}": value for name, value in groups.items()}
    return {score["metric"]: score["score"], **by_type, **score["measures"]}
