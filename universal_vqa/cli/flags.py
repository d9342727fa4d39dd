"""Flags that several commands share."""

import argparse
from pathlib import Path
from typing import Any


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


def add_reading(parser: argparse.ArgumentParser) -> None:
    """Flags that are not given are None, so that a published dataset can refuse the others."""
    group = parser.add_argument_group("reading your own table")
    group.add_argument(
        "--columns",
        type=columns,
        metavar="FIELD=NAME,...",
        help="as in image=photo,question=prompt; numbers from 1 if there is no header",
    )
    group.add_argument("--as_split", metavar="SPLIT", help="make the whole table this one split")
    group.add_argument(
        "--skip_bad_rows",
        action="store_true",
        default=None,
        help="count and leave out rows with a missing picture, a blank answer or the like",
    )
    group.add_argument(
        "--no_pictures",
        action="store_true",
        default=None,
        help="know images by their names alone, as when you have only features",
    )


def reading(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("columns", "as_split", "skip_bad_rows", "no_pictures")
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def columns(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(",")]
    if not all(field.strip() and name.strip() for field, _, name in pairs):
        raise argparse.ArgumentTypeError("write it as in image=photo,question=prompt")
    return {field.strip(): name for field, _, name in pairs}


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
