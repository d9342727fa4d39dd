"""`uvqa compare`: the difference between two runs' scores on the same questions."""

import collections
import itertools
import math
import os
import re
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np

from universal_vqa.data.question import content_of
from universal_vqa.errors import UserError
from universal_vqa.evaluation.answers import Answered, read_answers, write_table
from universal_vqa.evaluation.results import Result, read_results
from universal_vqa.scoring import intervals
from universal_vqa.scoring.display import aligned, span
from universal_vqa.scoring.intervals import Difference, Marks
from universal_vqa.scoring.summary import codes, rows_by, strata

Pairs = list[tuple[Answered, Answered]]

DIFFERENCES = (
    *("question_id", "picture", "question", "truth", "type"),
    *("first_prediction", "second_prediction", "first_mark", "second_mark"),
)


class Paired(Difference, kw_only=True, omit_defaults=True):
    """The first score less the second."""

    scores: tuple[float, float]
    by_type: dict[str, Paired] = {}


class Comparison(Paired, kw_only=True):
    """Two runs on the same questions. docs/scores.md explains the fields."""

    first: str
    second: str
    dataset: str
    split: str
    metric: str
    left_out: int  # questions that only one of the two answered
    trained_on_split: list[str]  # those of the two that did
    differing: int  # questions with different predictions
    table: str  # the file that lists those


def compare(
    *runs: str | os.PathLike,
    dataset: str | None = None,
    split: str | None = None,
    out: str | os.PathLike | None = None,
) -> list[Comparison]:
    """Does what `uvqa compare` does: compares each run with each later one, on every split that
    both were scored on, and writes the questions on which they differ.

    Args:
        runs: Two or more folders of runs, or pretrained models that have been evaluated.
        dataset: Only this one, by the name that its results have.
        split: Only this one.
        out: The folder for those questions. By default `comparisons`, in the first of each pair.
    """
    if len(runs) < 2:
        raise UserError("Give at least two runs to compare.")
    folders = [_folder(Path(run).expanduser()) for run in runs]
    latest = {folder: _latest(folder, dataset, split) for folder in folders}
    found = []
    for one, other in itertools.combinations(folders, 2):
        both = itertools.product(latest[one], latest[other])
        if not (shared := [(a, b) for a, b in both if _are_alike(a, b)]):
            raise UserError(
                f"{one} was scored on {_listed(latest[one])}, and {other} on "
                f"{_listed(latest[other])}. Score both on one split, with `uvqa eval RUN --dataset "
                "NAME --split SPLIT`."
            )
        where = Path(out).expanduser() if out else one / "comparisons"
        found += [_compare(one, ours, other, theirs, where) for ours, theirs in shared]
    return found


def match(first: Sequence[Answered], second: Sequence[Answered]) -> Pairs:
    """The scored questions that both tables have, known by picture, text and truth. Ids would not
    do, since a row that is added to a user's table changes those below it."""
    others = dict(_keyed(second))
    return [(row, others[key]) for key, row in _keyed(first) if key in others]


def paired(pairs: Pairs, metric: str) -> Paired:
    """The difference over what `match` found, and in each type of question."""
    types = [row.type for row, _ in pairs]
    pictures = codes(content_of(row.picture_key) for row, _ in pairs)
    first, second = (
        Marks(np.array([row.mark for row in side]), pictures, strata(metric, types))
        for side in zip(*pairs, strict=True)
    )
    whole = _paired(first, second)
    whole.by_type = {
        name: _paired(first.take(rows), second.take(rows)) for name, rows in rows_by(types).items()
    }
    return whole


def format_comparison(found: Comparison) -> str:
    table = [["", "questions", "A", "B", "A - B", "95% interval", "p", ""]]
    rows = {found.metric: found, **{f"  {name}": row for name, row in found.by_type.items()}}
    for name, row in rows.items():
        scores = (f"{score:.2f}" for score in row.scores)
        p_value = f"{row.p_value:.3f}" if row.p_value >= 0.001 else "<0.001"
        gap = f"{row.difference:+.2f}", span(row.interval), p_value
        table.append([name, f"{row.count:,}", *scores, *gap, _verdict(row)])
    lines = list(aligned(table))
    if found.left_out:
        lines.append(f"{found.left_out:,} questions that only one of them answered are left out.")
    lines += [f"{run} was TRAINED ON THIS SPLIT." for run in found.trained_on_split]
    lines.append(f"Their answers differ on {found.differing:,} questions: {found.table}")
    heading = (
        f"{found.dataset}/{found.split}, {found.pictures:,} pictures: "
        f"A is {found.first}, B is {found.second}"
    )
    return "\n".join([heading, *(f"  {line}" for line in lines)])


def _verdict(found: Difference) -> str:
    if found.could_be_chance:
        return "could be chance"
    return f"{'A' if found.difference > 0 else 'B'} is better"


def _paired(first: Marks, second: Marks) -> Paired:
    scores = intervals.estimate(first).score, intervals.estimate(second).score
    return Paired(**msgspec.structs.asdict(intervals.difference(first, second)), scores=scores)


def _compare(first: Path, ours: Result, second: Path, theirs: Result, out: Path) -> Comparison:
    where = f"{ours.dataset}/{ours.split}"
    if not (pairs := match(read_answers(first, ours), read_answers(second, theirs))):
        raise UserError(
            f"{first} and {second} answered none of the same questions in {where}, which has "
            "changed between them. Score both again with `uvqa eval`."
        )
    differing = [
        (*a[:4], a.type, a.prediction, b.prediction, a.mark, b.mark)
        for a, b in pairs
        if a.prediction != b.prediction
    ]
    table = out / f"{_name(first, second)}-{Path(ours.table).name}"
    write_table(table, DIFFERENCES, differing)
    return Comparison(
        **msgspec.structs.asdict(paired(pairs, ours.metric)),
        first=str(first),
        second=str(second),
        dataset=ours.dataset,
        split=ours.split,
        metric=ours.metric,
        left_out=ours.count + theirs.count - 2 * len(pairs),
        trained_on_split=[
            str(f) for f, r in [(first, ours), (second, theirs)] if r.trained_on_split
        ],
        differing=len(differing),
        table=str(table),
    )


def _keyed(rows: Sequence[Answered]) -> Iterator[tuple[Hashable, Answered]]:
    met = collections.Counter[Hashable]()
    for row in rows:
        if not math.isnan(row.mark):
            met[key := (content_of(row.picture_key), row.question, row.truth)] += 1
            yield (key, met[key]), row


def _folder(run: Path) -> Path:
    if (run / "results.json").exists():
        return run
    from universal_vqa.checkpoints import published  # which starts JAX, as no run needs to

    return published.scores_folder(run) if published.published_config(run) else run


def _latest(folder: Path, dataset: str | None, split: str | None) -> list[Result]:
    """One for each dataset, split and metric: the best checkpoint's, if it was scored."""
    if not (results := read_results(folder)):
        raise UserError(f"{folder} has no scores. Give a run's folder, after `uvqa eval RUN`.")
    results.sort(key=lambda result: result.checkpoint == "best")
    latest = list({(r.dataset, r.split, r.metric): r for r in results}.values())
    chosen = [r for r in latest if dataset in (None, r.dataset) and split in (None, r.split)]
    if not chosen:
        raise UserError(f"{folder} was scored only on {_listed(latest)}.")
    return chosen


def _are_alike(one: Result, other: Result) -> bool:
    """One table can be prepared under two names."""
    is_named_alike = (one.dataset, one.split) == (other.dataset, other.split)
    has_same_content = one.fingerprint == other.fingerprint != ""
    return one.metric == other.metric and (is_named_alike or has_same_content)


def _listed(results: Sequence[Result]) -> str:
    return ", ".join(f"{r.dataset}/{r.split} ({r.metric})" for r in results)


def _name(*folders: Path) -> str:
    """From what their paths do not share, as both may end in `seed0`."""
    paths = [folder.resolve() for folder in folders]
    common = os.path.commonpath([path.parent for path in paths])
    return "-vs-".join(
        re.sub(r"[^\w.=-]", "_", str(path.relative_to(common)))[-60:] for path in paths
    )
