"""Flags that several commands share."""

import argparse
from pathlib import Path


def add_data_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data_dir",
        type=Path,
        help="where prepared data lives (default: $UNIVERSAL_VQA_DATA, else your cache folder)",
    )


def add_skip_missing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--skip_missing", action="store_true", help="leave out questions that have no features"
    )


def add_import(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        metavar="MODULE",
        type=names,
        action="extend",
        default=[],
        help="let a run or dataset import this module of yours",
    )


def names(text: str) -> list[str]:
    """The type of a flag that takes several, with commas between."""
    return text.replace(",", " ").split()
