"""The report's plots."""

import itertools
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullFormatter

from universal_vqa.reporting.events import Curve, read_curves
from universal_vqa.reporting.formats import one_line
from universal_vqa.reporting.measured import evaluations, mean_over
from universal_vqa.reporting.runs import MODEL_NAMES, Evaluation, name_features
from universal_vqa.reporting.style import data_url, plot_style
from universal_vqa.reporting.table import Cell, explain_marks, joined
from universal_vqa.reporting.variants import Variant, group_by

NATURAL, SYNTHETIC = "vqa1|vqa2|cvqa|vqacp2|tdiuc|gqa", "clevr|clevr_humans|cogent"
CURVES = {"train/loss": "Training loss", "held_out/score": "Held-out score"}
COLOURS, MARKERS = 10, "osD^vP"  # matplotlib has ten colours, so a figure has ten curves at most
CURVE_POINTS = 80


class Plot(NamedTuple):
    title: str
    url: str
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
    return domain_plot("Measured here", points, notes) if points else None


@plot_style()
def domain_plot(title: str, points: Mapping[str, tuple[Cell, Cell]], notes: Sequence[str]) -> Plot:
    figure = Figure((5.2, 3.9))
    axes, legend = figure.subplots(), {}
    for place, (label, (x, y)) in enumerate(points.items()):
        drawn = axes.errorbar(
            float(x.mean),
            float(y.mean),
            xerr=float(x.spread or 0),
            yerr=float(y.spread or 0),
            color=_colour(label, list(points)),
            marker=MARKERS[place % len(MARKERS)],
            markersize=8,
        )
        legend[label + joined([x.marks, y.marks])] = drawn.lines[0]
    axes.set(xlabel="Mean score on natural data", ylabel="Mean score on synthetic data")
    axes.margins(0.12)
    _finish(axes, title, legend)
    marks = (cell.marks for pair in points.values() for cell in pair)
    return Plot(title, data_url(figure), [*explain_marks(marks), *notes])


def sample_plots(variants: Sequence[Variant]) -> Iterator[Plot]:
    """Score against the number of synthetic questions, wherever runs differ in it."""
    for evaluation in evaluations(variants):
        lines: dict[str, dict[int, Cell]] = {}
        for variant in variants:
            run = next((run for run in variant.runs if evaluation in run.entries), None)
            if run and "samples" in run.config and (cell := mean_over(variant, [evaluation])):
                label = re.sub(r", samples=\w+", "", variant.label)
                lines.setdefault(label, {})[run.config["samples"]] = cell
        if lines := {label: cells for label, cells in lines.items() if len(cells) > 1}:
            yield _sample_plot(evaluation, lines)


@plot_style()
def _sample_plot(evaluation: Evaluation, lines: Mapping[str, Mapping[int, Cell]]) -> Plot:
    figure = Figure((5.2, 3.4))
    axes, legend = figure.subplots(), {}
    for label, cells in lines.items():
        colour, sizes = _colour(label, list(lines)), sorted(filter(None, cells))
        means, spreads = np.array([[cells[n].mean, cells[n].spread or 0] for n in sizes], float).T
        drawn = axes.errorbar(sizes, means, spreads, color=colour, marker="o")
        legend[label + joined(cells[n].marks for n in sizes)] = drawn.lines[0]
        if whole := cells.get(0):
            level = axes.axhline(float(whole.mean), color=colour, linestyle="--", linewidth=1)
            legend[f"{label}, all questions{whole.marks}"] = level
    axes.set(xscale="log", xlabel="Synthetic questions", ylabel="Score")
    sizes = sorted({n for cells in lines.values() for n in cells if n})
    axes.set_xticks(sizes, map(EngFormatter(sep=""), sizes))
    axes.xaxis.set_minor_formatter(NullFormatter())
    _finish(axes, title := "; ".join(evaluation.heading), legend)
    marks = (cell.marks for cells in lines.values() for cell in cells.values())
    return Plot(title, data_url(figure), explain_marks(marks))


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
        for start in range(0, len(seeds), COLOURS):
            yield _learning_plot(
                title, dict(itertools.islice(seeds.items(), start, start + COLOURS))
            )


@plot_style()
def _learning_plot(title: str, seeds: Mapping[str, Sequence[Mapping[str, Curve]]]) -> Plot:
    figure, legend = Figure((9.6, 2.8)), {}
    panels = figure.subplots(1, len(CURVES), sharex=True, gridspec_kw={"wspace": 0.25})
    for axes, (tag, name) in zip(panels, CURVES.items(), strict=True):
        axes.set(xlabel="Step", ylabel=name)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for label, runs in seeds.items():
            for curve in filter(None, (curves[tag] for curves in runs)):
                pieces = np.array_split(np.array(curve), min(len(curve), CURVE_POINTS))
                steps, values = np.array([piece.mean(0) for piece in pieces]).T
                look = {
                    "color": _colour(label, list(seeds)),
                    "marker": "." if len(curve) < 12 else "",
                }
                (legend[label],) = axes.plot(steps, values, linewidth=1.2, **look)
        if not axes.lines:
            axes.set_axis_off()
    panels[0].set_title(_wrapped(title, 100))
    _finish(next(axes for axes in panels[::-1] if axes.lines), "", legend)
    return Plot(title, data_url(figure))


def _colour(label: str, labels: Sequence[str]) -> str:
    """A model keeps its colour from plot to plot, unless its variants need them."""
    models = list(MODEL_NAMES.values())
    return f"C{(models if set(labels) <= set(models) else labels).index(label) % COLOURS}"


def _finish(axes: Axes, title: str, legend: Mapping[str, Line2D]) -> None:
    if title:
        axes.set_title(_wrapped(title, 70))
    labels = [_wrapped(label, 36) for label in legend]
    axes.legend(legend.values(), labels, loc="upper left", bbox_to_anchor=(1.02, 1))


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width, max_lines=4)
