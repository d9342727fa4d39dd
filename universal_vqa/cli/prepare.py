"""`uvqa prepare`."""

import argparse
from pathlib import Path

from data_prep.datasets import RELEASES, open_release
from universal_vqa.cli import extract, flags


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help=", ".join(RELEASES))
    parser.add_argument("--source", type=Path, required=True, help="its folder, zip or file")
    parser.add_argument("--name", help="what configs will call it (default: DATASET)")
    extract.declare_features(parser, required=False)
    flags.add_data_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    from data_prep.features import check_kind
    from data_prep.prepare import prepare
    from universal_vqa.data.catalog import data_root

    if arguments.features:
        check_kind(arguments.features)
    release = open_release(arguments.dataset, arguments.source, images=arguments.images)
    name, root = arguments.name or arguments.dataset, data_root(arguments.data_dir)
    dataset = prepare(release, arguments.dataset, name, root)
    if arguments.features:
        extract.extract_features(dataset, arguments)
