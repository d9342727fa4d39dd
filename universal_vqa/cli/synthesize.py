"""`uvqa synthesize`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.captions.records import METHODS
from data_prep.captions.rewriting.options import Rewriting, add_rewriting_flags, rewriting_from
from universal_vqa.cli import flags, process
from universal_vqa.errors import UserError

if TYPE_CHECKING:
    from data_prep.captions.synthesis import Options


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "captions",
        type=Path,
        metavar="CAPTIONS",
        help="COCO's caption files, or a table or folder of pictures' names and captions",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.jsonl")
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")
    flags.add_reading(parser)
    declare_options(parser)


def declare_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("making questions from captions")
    group.add_argument("--seed", type=int, default=0)
    group.add_argument(
        "--pipeline",
        default="",
        help="a spaCy package or folder (default: $UNIVERSAL_VQA_SPACY, else en_core_web_md)",
    )
    group.add_argument(
        "--methods", default="", help=f"only these, with commas between: {', '.join(METHODS)}"
    )
    group.add_argument("--workers", type=int, default=0, help="processes (default: one a core)")
    add_rewriting_flags(parser)


def options(arguments: argparse.Namespace) -> Options:
    from data_prep.captions.synthesis import Options

    methods = tuple(flags.names(arguments.methods))
    if (rewriting := rewriting_from(arguments)) != Rewriting():
        process.start_jax()
    return Options(arguments.seed, arguments.pipeline, methods, arguments.workers, rewriting)


def run(arguments: argparse.Namespace) -> None:
    from data_prep.captions.synthesis import write_pairs
    from data_prep.datasets.table import Table

    out = arguments.out
    if out.suffix.lower() != ".jsonl" or out.is_dir():
        raise UserError(f"--out must name a file that ends in .jsonl, and {out} does not.")
    if out.resolve() == arguments.captions.resolve():
        raise UserError(f"{out} holds the captions. Choose another --out.")
    if out.exists() and not arguments.overwrite:
        raise UserError(f"{out} exists and may hold edits. Choose another, or add --overwrite.")
    counts = write_pairs(
        Table(arguments.captions, **flags.reading(arguments)), out, options(arguments)
    )
    for (method, kind), count in sorted(counts.items()):
        print(f"{method:<17}{kind:<9}{count:>10,}")
    print(f"Wrote {counts.total():,} pairs to {out}")
    print(f"Next: uvqa prepare captions --source {out} --images PICTURES --features pyramid")
