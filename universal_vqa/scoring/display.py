"""A result as a table for the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from universal_vqa.scoring.intervals import LEVEL

Json = Mapping[str, Any]

BASELINES = {"before": "before adapting", "guess": "blind guess", "shuffled": "shuffled pictures"}
GUESSES = {"rule": 'the blind rule "yes, 2, white"'}


def format_result(result: Json) -> str:
    baselines = {title: _rows(result[key]) for key, title in BASELINES.items() if result.get(key)}
    table = [["", "questions", result.get("model", "score"), "95% interval", *baselines]]
    for key, row in _rows(result).items():
        others = (f"{rows[key]['score']:.2f}" if key in rows else "" for rows in baselines.values())
        count = f"{row['count']:,}" if "count" in row else ""
        table.append([key[1], count, f"{row['score']:.2f}", span(row.get("interval")), *others])
    lines = [*aligned(table), *_gains(result), *_notes(result)]
    return "\n".join([_heading(result), *(f"  {line}" for line in lines)])


def aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first column to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for name, *cells in table:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)]).rstrip()


def span(interval: Sequence[float] | None) -> str:
    return f"{interval[0]:.1f} to {interval[1]:.1f}" if interval else ""


def leak_note(zero_shot: Json) -> str:
    """What, if anything, keeps a score from being wholly zero-shot."""
    if (count := zero_shot["captioned_images"]) is None:
        return "not checked against the training pictures"
    how = "as chosen" if zero_shot["captions_kept"] else "NOT ZERO-SHOT"
    return f"{how}: {count:,} of its images had captions in training" if count else ""


def _heading(result: Json) -> str:
    heading = f"{result['dataset']}/{result['split']}: {result['count']:,} questions"
    heading += f" about {result['pictures']:,} picture{'s' if result['pictures'] > 1 else ''}"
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
    return heading


def _rows(scores: Json) -> dict[tuple[str, str], Json]:
    """By their group and label."""
    estimates, breakdowns = scores["estimates"], scores["breakdowns"]
    rows = {("", scores["metric"]): scores}
    types = estimates.get("by_type", {}) | estimates.get("query_type", {})
    rows |= {("type", f"  {name}"): found for name, found in types.items()}
    if len(breakdowns.get("answer_type", ())) > 1:
        rows |= {("answer", f"answer: {name}"): e for name, e in estimates["answer_type"].items()}
    for name, score in scores["measures"].items():
        rows["measure", name] = estimates.get("measures", {}).get(name, {"score": score})
    return rows


def _gains(result: Json) -> Iterator[str]:
    by = (result.get("guess") or {}).get("by", "")
    rivals = {
        "before": "the model before adapting",
        "guess": GUESSES.get(by, f"a blind guess by {by.replace('_', ' ')}"),
        "shuffled": "shuffled pictures",
    }
    for key, rival in rivals.items():
        if gain := (result.get(key) or {}).get("gain"):
            line = f"gain over {rival}: {gain['difference']:+.2f} ({span(gain['interval'])})"
            if gain["count"] < result["count"]:
                line += f", on a sample of {gain['count']:,} questions"
            if gain["p_value"] >= 1 - LEVEL:
                line += ", WHICH COULD BE CHANCE"
            elif gain["difference"] < 0:
                line += ", SO THE MODEL IS WORSE"
            yield line


def _notes(result: Json) -> Iterator[str]:
    if calibration := result.get("calibration"):
        yield (
            f"calibration error: {calibration['error']:.1f} points, against "
            f"{calibration['uncalibrated_error']:.1f} for the model's own scores"
        )
    if result.get("seen_in_pretraining"):
        yield "SEEN IN ITS TRAINING: the pretrained model learned from COCO's pictures"
    elif "overlap" in result:  # a run's score, and not a file's
        counts = result["overlap"], result["seen_images"]
        questions, pictures = ("unknown" if count is None else f"{count:,}" for count in counts)
        yield f"also in the training data: questions {questions}, pictures {pictures}"
    if zero_shot := result.get("zero_shot"):
        yield f"exact match with the commonest answer: {zero_shot['exact_match']:.2f}"
        yield from filter(None, [leak_note(zero_shot)])
