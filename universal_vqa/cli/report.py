"""`uvqa report`."""

import argparse
from pathlib import Path

from universal_vqa.cli import flags, process


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="or a folder of runs")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument(
        "--examples", type=int, default=2, metavar="N", help="right and wrong answers to show"
    )
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="the pictures, if not beside the questions"
    )
    flags.add_data_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    from data_prep.illustrations import Illustrations
    from universal_vqa.reporting.report import write_report

    process.start_jax()
    page = write_report(
        arguments.runs,
        arguments.out,
        arguments.data_dir,
        examples=arguments.examples,
        illustrate=Illustrations(arguments.images),
    )
    print(f"Report: {page}\nTables: {arguments.out / 'tables'}.md, .csv and .tex")
