"""The report's plots. A panel fits a phone, and the page sets titles and legends as text."""

import contextlib
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from universal_vqa.reporting.events import Curve, read_curves
from universal_vqa.reporting.measured import evaluations, mean_over
from universal_vqa.reporting.runs import MODEL_NAMES, Evaluation, name_features
from universal_vqa.reporting.table import Cell, explain_marks, joined
from universal_vqa.reporting.variants import Variant, group_by

NATURAL, SYNTHETIC = "vqa1|vqa2|cvqa|vqacp2|tdiuc|gqa", "clevr|clevr_humans|cogent"
CURVES = {"train/loss": "Training loss", "held_out/score": "Held-out score"}
COLOURS = list(map(str, TABLEAU_COLORS.values()))  # a figure has as many curves at most
MARKERS = {"o": "●", "s": "■", "D": "◆", "^": "▲", "v": "▼", "P": "✚"}
CURVE_POINTS = 80
GREY = "#8892a0"  # for light and dark pages
STYLE = {
    "figure.figsize": (3.6, 2.6),
    "figure.constrained_layout.use": True,
    "font.size": 9.5,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GREY,
    "grid.alpha": 0.25,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "savefig.transparent": True,
    "svg.fonttype": "none",  # text stays text, and takes the page's colour
    "svg.hashsalt": "universal_vqa",  # the same runs give the same page
}


class Key(NamedTuple):
    label: str
    colour: str
    symbol: str = "━"


class Plot(NamedTuple):
    title: str
    panels: Sequence[str]  # SVG elements, which hold no text of a user's
    legend: Sequence[Key]
    notes: Sequence[str] = ()


def our_domains(variants: Sequence[Variant]) -> Plot | None:
    """Figure 1, of the variants that have every score of the most widely scored one."""

    def domains(variant: Variant) -> tuple[list[Evaluation], list[Evaluation]]:
        natural, synthetic = set(), set()
        for evaluation, entry in (item for run in variant.runs for item in run.entries.items()):
            if entry.generated or re.fullmatch(SYNTHETIC, entry.kind or entry.dataset):
                synthetic.add(evaluation)
            elif re.fullmatch(NATURAL, entry.kind or entry.dataset):
                natural.add(evaluation)
        return sorted(natural), sorted(synthetic)

    both = [pair for pair in map(domains, variants) if all(pair)]
    if not both:
        return None
    natural, synthetic = max(both, key=lambda pair: sum(map(len, pair)))
    points = {}
    for variant in variants:
        if (x := mean_over(variant, natural)) and (y := mean_over(variant, synthetic)):
            points[variant.label] = x, y
    notes = [
        f"{name}: {' | '.join(', '.join(evaluation.heading) for evaluation in chosen)}."
        for name, chosen in (("Natural", natural), ("Synthetic", synthetic))
    ]
    notes.append("Bars are the standard deviation over seeds.")
    return domain_plot("Natural against synthetic data", points, notes) if points else None


def domain_plot(title: str, points: Mapping[str, tuple[Cell, Cell]], notes: Sequence[str]) -> Plot:
    panels, legend = list[str](), []
    with _panel(panels, "Mean score on natural data", "Mean score on synthetic data") as axes:
        for (label, (x, y)), marker in zip(points.items(), itertools.cycle(MARKERS)):
            colour = _colour(label, list(points))
            xerr, yerr = float(x.spread or 0), float(y.spread or 0)
            axes.errorbar(float(x.mean), float(y.mean), yerr, xerr, color=colour, marker=marker)
            legend.append(Key(label + joined([x.marks, y.marks]), colour, MARKERS[marker]))
        axes.margins(0.12)
    marks = (cell.marks for pair in points.values() for cell in pair)
    return Plot(title, panels, legend, [*explain_marks(marks), *notes])


def sample_plots(variants: Sequence[Variant]) -> Iterator[Plot]:
    """Score against the number of synthetic questions, wherever runs differ in it."""
    for evaluation in evaluations(variants):
        lines: dict[str, dict[int, Cell]] = {}
        for variant in variants:
            run = next((run for run in variant.runs if evaluation in run.entries), None)
            if run and "samples" in run.config and (cell := mean_over(variant, [evaluation])):
                label = re.sub(r", samples=\w+", "", variant.recipe)
                lines.setdefault(label, {})[run.config["samples"]] = cell
        if lines := {label: cells for label, cells in lines.items() if len(cells) > 1}:
            yield _sample_plot(evaluation, lines)


def _sample_plot(evaluation: Evaluation, lines: Mapping[str, Mapping[int, Cell]]) -> Plot:
    panels, legend = list[str](), []
    with _panel(panels, "Synthetic questions", "Score") as axes:
        for label, cells in lines.items():
            colour, sizes = _colour(label, list(lines)), sorted(filter(None, cells))
            scores = np.array([[cells[n].mean, cells[n].spread or 0] for n in sizes], float)
            axes.errorbar(sizes, *scores.T, color=colour, marker="o")
            legend.append(Key(label + joined(cells[n].marks for n in sizes), colour))
            if whole := cells.get(0):
                axes.axhline(float(whole.mean), color=colour, linestyle="--", linewidth=1)
                legend.append(Key(f"{label}, all questions{whole.marks}", colour, "╌"))
        axes.set_xscale("log")
        sizes = sorted({n for cells in lines.values() for n in cells if n})
        axes.set_xticks(sizes, map(EngFormatter(sep=""), sizes))
        axes.xaxis.set_minor_formatter(NullFormatter())
    marks = (cell.marks for cells in lines.values() for cell in cells.values())
    title = f"Score against the number of synthetic questions: {'; '.join(evaluation.heading)}"
    return Plot(title, panels, legend, explain_marks(marks))


def learning_plots(variants: Sequence[Variant]) -> Iterator[Plot]:
    """One for each training set, with a line for each seed."""
    pairs = ((variant.label, run) for variant in variants for run in variant.runs)
    by_data = group_by(pairs, lambda pair: (pair[1].trained_on, pair[1].features))
    for (datasets, features), runs in sorted(by_data.items()):
        title = f"Trained on {' + '.join(datasets)}" if datasets else "Training"
        entries = (entry for _, run in runs for entry in run.entries.values())
        title += ", generated data" * any(e.generated and (e.dataset,) == datasets for e in entries)
        title += f", {name_features(features)}" if features else ""
        seeds: dict[str, list[dict[str, Curve]]] = {}
        for label, run in runs:
            if any((curves := read_curves(run.folder, list(CURVES))).values()):
                seeds.setdefault(label, []).append(curves)
        for start in range(0, len(seeds), len(COLOURS)):
            yield _learning_plot(title, dict(list(seeds.items())[start : start + len(COLOURS)]))


def _learning_plot(title: str, seeds: Mapping[str, Sequence[Mapping[str, Curve]]]) -> Plot:
    panels, legend = list[str](), [Key(label, _colour(label, list(seeds))) for label in seeds]
    for tag, name in CURVES.items():
        if lines := [(key, run[tag]) for key in legend for run in seeds[key.label] if run[tag]]:
            with _panel(panels, "Step", name) as axes:
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))
                for key, curve in lines:
                    pieces = np.array_split(np.array(curve), min(len(curve), CURVE_POINTS))
                    steps, values = np.array([piece.mean(0) for piece in pieces]).T
                    marker = "." if len(curve) < 12 else ""
                    axes.plot(steps, values, color=key.colour, marker=marker, linewidth=1.2)
    return Plot(title, panels, legend)


@contextlib.contextmanager
def _panel(panels: list[str], x: str, y: str) -> Iterator[Axes]:
    """Adds to `panels` what is drawn on these axes."""
    # Over matplotlib's defaults, since a user's own settings can send text through LaTeX.
    with matplotlib.style.context(["default", STYLE]):
        figure, file = Figure(), io.StringIO()
        yield figure.add_subplot(xlabel=x, ylabel=y)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", metadata=no_metadata)
    panels.append("".join(file.getvalue().partition("<svg")[1:]))


def _colour(label: str, labels: Sequence[str]) -> str:
    """A model keeps its colour from plot to plot, unless its variants need them."""
    models = list(MODEL_NAMES.values())
    return COLOURS[(models if set(labels) <= set(models) else labels).index(label) % len(COLOURS)]
