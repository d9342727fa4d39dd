"""`uvqa score`."""

import argparse
import json
from pathlib import Path
from typing import Any

from data_prep.datasets import RELEASES, open_release
from universal_vqa import plugins
from universal_vqa.cli import flags


def declare(parser: argparse.ArgumentParser) -> None:
    declare_release(parser, needs_source=True)
    parser.add_argument("--split", required=True)
    parser.add_argument("--predictions", type=Path, required=True, help="JSON, JSONL, CSV or TXT")
    parser.add_argument("--metric", help="vqa_accuracy_2016 is the rule that the papers used")
    parser.add_argument("--images", type=Path, help="the pictures of a custom dataset")
    parser.add_argument("--json", action="store_true", help="print an entry of results.json")


def declare_release(parser: argparse.ArgumentParser, needs_source: bool) -> None:
    parser.add_argument(
        "dataset", metavar="DATASET", help=f"{', '.join(RELEASES)}, or MODULE:CLASS"
    )
    parser.add_argument("--source", type=Path, required=needs_source, help="a folder, zip or file")
    parser.add_argument("--answer_key", type=Path, help="TDIUC's, if it is not in the source")
    parser.add_argument("--choices", type=Path, help="GQA's, if they are not in the source")
    flags.add_reading(parser)


def release_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    paths = {name: getattr(arguments, name) for name in ("images", "answer_key", "choices")}
    return paths | flags.reading(arguments)


def run(arguments: argparse.Namespace) -> None:
    from data_prep.score import score
    from universal_vqa.scoring.display import format_result

    plugins.allow_named(kind := arguments.dataset)
    release = open_release(kind, arguments.source, **release_flags(arguments))
    result = score(release, kind, arguments.split, arguments.predictions, arguments.metric)
    print(json.dumps(result, indent=2) if arguments.json else format_result(result))
