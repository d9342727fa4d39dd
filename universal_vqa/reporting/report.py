"""`uvqa report`: one page about some runs, and its tables in other formats."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from universal_vqa.errors import UserError
from universal_vqa.files import read_json, replacing, write_json
from universal_vqa.reporting import formats, measured, plots
from universal_vqa.reporting.examples import Examples, Illustrate
from universal_vqa.reporting.pages import render
from universal_vqa.reporting.published import domain_means, published_tables
from universal_vqa.reporting.runs import find_runs, name_features
from universal_vqa.reporting.variants import Variant, name_runs, name_variants

PAGE, LISTING, RECORD = "report.html", "runs.csv", ".report.json"
FORMATS = {"md": formats.as_markdown, "csv": formats.as_csv, "tex": formats.as_latex}
FILES = [PAGE, LISTING, *(f"{name}.{form}" for name in ("tables", "papers") for form in FORMATS)]
MOST_EXAMPLES = 50


def write_report(
    runs: Sequence[Path],
    out: Path,
    data_dir: Path | None = None,
    *,
    examples: int = 2,
    illustrate: Illustrate | None = None,
    notes: Sequence[str] = (),
) -> Path:
    """Returns the page. A run can be a folder of runs, and tables need only its two JSON files.

    `examples` is the number of right answers, and of wrong ones, for each run.
    `illustrate` finds their pictures: see `data_prep.illustrations`. `notes` go under the scores.
    """
    if not 0 <= examples <= MOST_EXAMPLES:
        raise UserError(f"--examples must lie between 0 and {MOST_EXAMPLES}, not {examples}.")
    out, found = Path(out), find_runs(runs)
    check_folder(out)  # before the work
    variants, names = name_variants([run for run in found if run.answers_questions])
    others, other_names = name_variants([run for run in found if not run.answers_questions])
    overviews = [
        measured.overview("Scores", variants, [*notes, *names]),
        measured.overview("Networks that answer no questions", others, other_names),
    ]
    overviews = [table for table in overviews if table.cells]
    scored = measured.evaluations(variants)
    details = [measured.baselines(variants, each) for each in scored if each.zero_shot]
    details += filter(None, (measured.by_type(variants, each) for each in scored))
    papers, shown = published_tables(), Examples(variants, examples, data_dir, illustrate)
    about_figure = "Our plot of Table 2: its five natural datasets against its four synthetic ones."

    page = render(
        PAGE,
        variants=[*variants, *others],
        names=name_runs(found),
        overviews=overviews,
        details=details,
        domains=plots.our_domains(variants),
        samples=list(plots.sample_plots(variants)),
        curves=[*plots.learning_plots(variants), *plots.learning_plots(others)],
        side_by_side=list(shown.side_by_side()),
        galleries=list(shown.of_each_run()),
        papers=papers,
        papers_domains=plots.domain_plot(
            "Natural against synthetic data, as published by Shrestha et al.",
            domain_means(papers[0]),
            [about_figure],
        ),
    )
    texts = {LISTING: formats.csv_lines(_listing([*variants, *others]))}
    for name, tables in (("tables", [*overviews, *details]), ("papers", papers)):
        texts |= {f"{name}.{form}": convert(tables) for form, convert in FORMATS.items()}
    _write(
        out, {PAGE: page} | {name: text.encode(errors="replace") for name, text in texts.items()}
    )
    return out / PAGE


def _listing(variants: Sequence[Variant]) -> Iterator[Sequence]:
    """Every score behind the tables, unrounded."""
    fields = ["dataset", "split", "generated", "metric", "score", "count", "step"]
    fields += ["skipped", "truncated", "overlap", "seen_images"]
    yield ["run", "name", "seed", "train_splits", "features", *fields, "caveats"]
    for variant in variants:
        for run in variant.runs:
            for entry in run.entries.values():
                origin = str(run.folder), variant.recipe, run.seed, " ".join(entry.train_splits)
                found = (getattr(entry, field) for field in fields)
                values = ("unknown" if value is None else value for value in found)
                yield [
                    *origin,
                    name_features(entry.features),
                    *values,
                    formats.caveats(entry.marks),
                ]


def check_folder(out: Path) -> dict[str, list[str]]:
    """Refuses to replace anything but what earlier reports wrote, and returns its digests."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give --out a folder.")
    record = read_json(out / RECORD) if (out / RECORD).exists() else {}
    present = {name: _digest((out / name).read_bytes()) for name in FILES if (out / name).exists()}
    if foreign := [name for name, digest in present.items() if digest not in record.get(name, ())]:
        raise UserError(
            f"{out} has {', '.join(foreign)}, which no report wrote or which changed since. "
            "Move that away, or choose another --out."
        )
    return {name: [digest] for name, digest in present.items()}


def _write(out: Path, contents: Mapping[str, bytes]) -> None:
    # The record knows both versions first, so that a killed report can be written again.
    old = check_folder(out)
    write_json(out / RECORD, {n: [*old.get(n, ()), _digest(c)] for n, c in contents.items()})
    for name, content in contents.items():
        with replacing(out / name) as partial:
            partial.write_bytes(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
