"""`uvqa extract`."""

import argparse
from pathlib import Path

from data_prep.features import KINDS, WITHOUT_JAX, extract, is_own
from data_prep.features.request import Request
from universal_vqa import plugins
from universal_vqa.cli import flags, process
from universal_vqa.data.catalog import Dataset, data_root, kind_of, open_dataset


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a prepared dataset")
    declare_features(parser, required=True)
    flags.add_data_dir(parser)


def declare_features(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument(
        "--features",
        metavar="KIND",
        required=required,
        help=f"{', '.join(KINDS)}, MODULE:NAME, or any name for arrays that --from imports. "
        "KIND@LABEL names a further store of a kind",
    )
    parser.add_argument("--images", type=Path, help="the pictures, if not beside the questions")
    parser.add_argument(
        "--from",
        dest="origin",
        metavar="PATH",
        type=Path,
        help="files to import, a detector's run, or a published network on Hugging Face or on disk",
    )
    parser.add_argument("--grids", type=grids, help="a pyramid's (default: 1,3,5,7)")
    parser.add_argument("--size", type=int, help="the side in pixels of what its ResNet sees")


def grids(text: str) -> list[int]:
    return [int(part) for part in flags.names(text)]


def run(arguments: argparse.Namespace) -> None:
    extract_features(open_dataset(data_root(arguments.data_dir), arguments.name), arguments)


def extract_features(dataset: Dataset, arguments: argparse.Namespace) -> None:
    plugins.allow_named(arguments.features)
    if kind_of(arguments.features) not in WITHOUT_JAX and not is_own(
        arguments.features, arguments.origin
    ):
        process.start_jax()
    given = {"grids": arguments.grids, "size": arguments.size}
    options = {name: value for name, value in given.items() if value is not None}
    extract(Request(dataset, arguments.features, arguments.images, arguments.origin, options))
