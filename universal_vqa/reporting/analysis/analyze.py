"""Running the analyses that were asked for, and printing their tables."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from universal_vqa.data.catalog import data_root, open_dataset
from universal_vqa.errors import UserError, require_extra
from universal_vqa.files import write_json
from universal_vqa.reporting.analysis.answers import sub_phrase_rates
from universal_vqa.reporting.analysis.statistics import Census, statistics
from universal_vqa.scoring.display import aligned

if TYPE_CHECKING:
    from spacy.language import Language

MAX_POINTS = 20_000  # of one dataset; more only blot the plot, and take many minutes


def analyze(
    names: Sequence[str],
    runs: Sequence[Path],
    out: Path,
    *,
    pipeline: Callable[[], Language],
    data_dir: Path | None,
    points: int,
    seed: int,
) -> None:
    """Prints each table, and writes it to a JSON file of its own in `out`."""
    if not names and not runs:
        raise UserError("Name prepared datasets to compare, or give a run with --run RUN.")
    if not 0 <= points <= MAX_POINTS:
        raise UserError(f"--points must lie between 0 and {MAX_POINTS:,}, not {points}.")
    if not 0 <= seed < 2**31:
        raise UserError(f"--seed must lie between 0 and 2**31 - 1, not {seed}.")
    datasets = [open_dataset(data_root(data_dir), name) for name in dict.fromkeys(names)]
    if runs:
        rates = {k: v for run in runs for k, v in sub_phrase_rates(run, data_dir).items()}
        _publish(out / "sub_phrases.json", rates)
    if datasets and points:
        require_extra("analysis", "sklearn", "The t-SNE, which --points=0 leaves out,")
    censuses = [Census(dataset, points, seed) for dataset in datasets]
    if censuses:
        _publish(out / "statistics.json", statistics(censuses))
    if censuses and points:
        # scikit-learn is slow to load
        from universal_vqa.reporting.analysis.question_map import QuestionMap

        question_map = QuestionMap(censuses, pipeline())
        _publish(out / "neighbours.json", question_map.neighbours())
        question_map.draw(out / "tsne.png", seed)
        print(f"t-SNE: {out / 'tsne.png'}")


def _publish(path: Path, columns: Mapping[str, Mapping[str, Any]]) -> None:
    write_json(path, columns)
    labels = dict.fromkeys(label for column in columns.values() for label in column)
    rows = [["", *columns]]
    for label in labels:
        cells = [column.get(label, "") for column in columns.values()]
        if not any(isinstance(cell, list) for cell in cells):  # examples are for the file
            rows.append([label, *map(_cell, cells)])
    print(*aligned(rows), sep="\n")
    print(f"Written to {path}\n")


def _cell(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:{',' if type(value) is int else '.1f'}}"
