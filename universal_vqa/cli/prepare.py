"""`uvqa prepare`."""

import argparse
from pathlib import Path

from data_prep.datasets import open_release, release_class
from universal_vqa import plugins
from universal_vqa.cli import extract, flags, score, synthesize
from universal_vqa.errors import UserError


def declare(parser: argparse.ArgumentParser) -> None:
    score.declare_release(parser, needs_source=False)
    parser.add_argument("--download", action="store_true", help="fetch its questions first")
    parser.add_argument(
        "--splits",
        type=flags.names,
        default=(),
        help="only these, with commas between (default: all)",
    )
    parser.add_argument("--clevr", metavar="NAME", help="for clevr_humans (default: clevr)")
    parser.add_argument("--name", help="what configs will call it (default: DATASET)")
    extract.declare_features(parser, required=False)
    synthesize.declare_options(parser)
    flags.add_data_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    from data_prep.features import check_kind
    from data_prep.prepare import prepare
    from universal_vqa.data.catalog import data_root

    plugins.allow_named(arguments.dataset, arguments.features)
    if arguments.features:
        check_kind(arguments.features, arguments.origin)
    kind, root = arguments.dataset, data_root(arguments.data_dir)
    source = _download(kind, arguments.source, root) if arguments.download else arguments.source
    if not source:
        raise UserError("Give the dataset's files with --source, or fetch them with --download.")
    synthesis = synthesize.options(arguments) if kind == "captions" else None
    given = {"clevr": arguments.clevr, "synthesis": synthesis, "root": root}
    release = open_release(kind, source, **given, **score.release_flags(arguments))
    name = arguments.name or kind.rpartition(":")[2].lower()
    dataset = prepare(release, kind, name, root, arguments.splits)
    if arguments.features:
        extract.extract_features(dataset, arguments)


def _download(kind: str, source: Path | None, root: Path) -> Path:
    from data_prep.download import download

    if not (addresses := release_class(kind).downloads):
        raise UserError(f"{kind} has no official address to download from. Give its --source.")
    folder = source or root / "downloads" / kind
    download(addresses, folder)
    return folder
