"""The tables of our own scores."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from universal_vqa.evaluation.results import Scores
from universal_vqa.reporting.runs import Entry, Evaluation, Questions, Run
from universal_vqa.reporting.standings import standings
from universal_vqa.reporting.table import Cell, Heading, Table
from universal_vqa.reporting.variants import Variant, group_by
from universal_vqa.scoring.display import leak_note

# The order of Table 2 in "Answer Them All!". Other datasets follow by name.
DATASETS = ("vqa1", "vqa2", "tdiuc", "cvqa", "vqacp2", "gqa", "clevr", "clevr_humans", "cogent")
MEAN: Heading = ("Mean", "of all these evaluations")

Cells = dict[tuple[Heading, Heading], Cell]


class Rival(NamedTuple):
    """A variant on one evaluation."""

    variant: Variant
    evaluation: Evaluation

    @property
    def heading(self) -> Heading:
        return *self.variant.heading, *self.evaluation.inputs

    @property
    def scored(self) -> list[tuple[Run, Entry]]:
        """One for each seed."""
        runs = self.variant.runs
        return [(run, entry) for run in runs if (entry := run.entries.get(self.evaluation))]


def evaluations(variants: Iterable[Variant]) -> list[Evaluation]:
    found = {evaluation for v in variants for run in v.runs for evaluation in run.entries}
    places = {name: place for place, name in enumerate(DATASETS)}
    return sorted(found, key=lambda e: (places.get(e.questions.dataset, len(places)), e))


def by_questions(variants: Sequence[Variant]) -> dict[Questions, list[Rival]]:
    """Those that answered the same questions, whatever their features and training."""
    rivals = (Rival(variant, each) for each in evaluations(variants) for variant in variants)
    return group_by((r for r in rivals if r.scored), lambda rival: rival.evaluation.questions)


def mean_over(variant: Variant, chosen: Sequence[Evaluation]) -> Cell | None:
    """Of each seed that has all of those evaluations."""
    columns = [variant.entries(evaluation) for evaluation in chosen]
    seeds = [seed for seed in columns[0] if all(seed in column for column in columns)]
    means = [statistics.fmean(column[seed].score for column in columns) for seed in seeds]
    marks = (column[seed].marks for column in columns for seed in seeds)
    return Cell.over_seeds(means, marks) if seeds else None


def overview(title: str, variants: Sequence[Variant], notes: Sequence[str]) -> Table:
    """Every variant on every evaluation: Table 2, or the table of an ablation."""
    scored = evaluations(variants)
    columns = {evaluation.heading: [evaluation] for evaluation in scored}
    if _can_be_averaged(variants, scored):
        columns[MEAN] = scored
    cells: Cells = {
        (variant.heading, heading): cell
        for heading, chosen in columns.items()
        for variant in variants
        if (cell := mean_over(variant, chosen))
    }
    for evaluation in scored:
        rivals = [Rival(variant, evaluation).scored for variant in variants]
        for variant, seeds, standing in zip(variants, rivals, standings(rivals), strict=True):
            if (key := (variant.heading, evaluation.heading)) in cells:
                interval = seeds[0][1].interval if len(seeds) == 1 else None
                cells[key] = cells[key]._replace(standing=standing, interval=interval)
    rows = [v.heading for v in variants if any(run.entries for run in v.runs)]
    shown = list(dict.fromkeys(column for _, column in cells))
    return Table(title, "In percent.", rows, shown, cells, notes).upright()


def _can_be_averaged(variants: Sequence[Variant], scored: Sequence[Evaluation]) -> bool:
    """Only scores of one sort, on data that was not trained on, and which every row has."""
    entries = [entry for v in variants for run in v.runs for entry in run.entries.values()]
    rows = [v for v in variants if any(run.entries for run in v.runs)]
    return (
        len({(each.dataset, each.split) for each in entries}) == len(scored) > 1
        and len({(each.features, each.metric, each.generated) for each in entries}) == 1
        # A zero-shot run is also scored on its own synthetic questions, which would flatter it.
        and not any(
            entry.zero_shot or entry.trained_on_split or entry.seen_in_pretraining
            for entry in entries
        )
        and all(mean_over(variant, scored) for variant in rows)
    )


def by_type(variants: Sequence[Variant], evaluation: Evaluation) -> Table | None:
    """With the metric's other measures, and beside the blind guess."""
    cells = _cells(variants, evaluation, _by_type)
    if len({column for _, column in cells}) == 1:
        return None
    for variant in variants:
        for entry in variant.entries(evaluation).values():
            if entry.guess and not entry.skipped:
                row = (f"Blind guess by {entry.guess.by.replace('_', ' ')}",)
                for name, score in _by_type(entry.guess).items():
                    cells[row, name] = Cell.over_seeds([score])._replace(seeds=None)
    return _table("By question type", evaluation, cells)


def baselines(variants: Sequence[Variant], evaluation: Evaluation) -> Table:
    """What a zero-shot score must beat to show that the model looks at the picture."""
    leaks = (
        f"{variant.label}, {note}."
        for variant in variants
        for entry in variant.entries(evaluation).values()
        if (note := leak_note(msgspec.to_builtins(entry.zero_shot)))
    )
    cells = _cells(variants, evaluation, _baselines)
    return _table("Zero-shot controls", evaluation, cells, list(dict.fromkeys(leaks)))


def _by_type(scores: Scores) -> dict[Heading, float]:
    types = scores.by_type | scores.breakdowns.get("query_type", {})
    overall: dict = {("All", scores.metric.replace("_", " ")): scores.score}
    measures: dict = {
        ("All", name.replace("_", " ")): value for name, value in scores.measures.items()
    }
    by_type: dict[Heading, float] = {(name,): score for name, score in types.items()}
    return {**overall, **by_type, **measures}


def _baselines(entry: Entry) -> dict[Heading, float]:
    found = entry.zero_shot
    assert found
    scores: dict[Heading, float | None] = {
        ("Score",): entry.score,
        ("Its 95% interval", "half-width, over images"): found.interval,
        ("Exact match",): found.exact_match,
        ("Blind guess",): entry.guess.score if entry.guess else None,
        ("Shuffled images",): found.shuffled_images,
        ("Gain over those",): entry.score - found.shuffled_images,
        ("The gain's 95% interval", "half-width, over images"): found.gain_interval,
    }
    return {heading: score for heading, score in scores.items() if score is not None}


def _cells(
    variants: Sequence[Variant],
    evaluation: Evaluation,
    read: Callable[[Entry], Mapping[Heading, float]],
) -> Cells:
    cells: Cells = {}
    for variant in variants:
        entries = variant.entries(evaluation).values()
        seeds = [read(entry) for entry in entries]
        for name in dict.fromkeys(name for seed in seeds for name in seed):
            scores = [seed[name] for seed in seeds if name in seed]
            cells[(variant.label,), name] = Cell.over_seeds(scores, (e.marks for e in entries))
    return cells


def _table(title: str, evaluation: Evaluation, cells: Cells, notes: Sequence[str] = ()) -> Table:
    rows, columns = (list(dict.fromkeys(side)) for side in zip(*cells, strict=True))
    name, *facts = evaluation.heading
    subject = f"In percent; {'; '.join(facts)}."
    return Table(f"{title}: {name}", subject, rows, columns, cells, notes).upright()
