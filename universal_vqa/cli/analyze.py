"""`uvqa analyze`."""

import argparse
from pathlib import Path

from data_prep.captions.pipeline import load_pipeline
from universal_vqa.cli import flags


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "datasets", nargs="*", metavar="DATASET", help="prepared ones, to tabulate and plot"
    )
    parser.add_argument(
        "--run",
        dest="runs",
        type=Path,
        action="append",
        default=[],
        help="count the true answers that are part of this run's predictions; can be repeated",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--points", type=int, default=2000, help="of each dataset in the t-SNE; 0 draws none"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pipeline", default="", help="spaCy's, as in `uvqa synthesize`")
    flags.add_data_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    from universal_vqa.reporting.analysis.analyze import analyze

    analyze(
        arguments.datasets,
        arguments.runs,
        arguments.out,
        data_dir=arguments.data_dir,
        points=arguments.points,
        seed=arguments.seed,
        pipeline=lambda: load_pipeline(arguments.pipeline),
    )
