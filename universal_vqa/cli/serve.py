"""`uvqa serve`."""

import argparse
import itertools
from pathlib import Path

from universal_vqa.cli import process
from universal_vqa.errors import UserError

MOST_EXAMPLES = 10


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="*",
        type=Path,
        metavar="RUN",
        help="or a folder of runs (default: pretrained BLIP)",
    )
    parser.add_argument("--port", type=int, default=7860, help="on 127.0.0.1; 0 is any free one")
    parser.add_argument(
        "--examples", type=Path, metavar="DIR", help=f"offer its first {MOST_EXAMPLES} pictures"
    )
    parser.add_argument(
        "--from", dest="origin", metavar="PATH", default="", help="the extractor, if it has moved"
    )


def run(arguments: argparse.Namespace) -> None:
    from data_prep.datasets.picture_folder import pictures_under
    from universal_vqa.checkpoints.blip_files import BLIP_VQA
    from universal_vqa.serving.server import serve

    examples = []
    if arguments.examples:
        examples = list(itertools.islice(pictures_under(arguments.examples), MOST_EXAMPLES))
        if not examples:
            raise UserError(f"{arguments.examples} is not a folder with pictures in it.")
    process.start_jax()
    serve(arguments.runs or [Path(BLIP_VQA)], arguments.port, examples, arguments.origin)
