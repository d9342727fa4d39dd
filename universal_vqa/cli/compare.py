"""`uvqa compare`."""

import argparse
from pathlib import Path


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="two or more")
    parser.add_argument("--dataset", help="default: all that both runs of a pair were scored on")
    parser.add_argument("--split")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="for the questions on which they differ (default: comparisons/ in the first run)",
    )
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each pair")


def run(arguments: argparse.Namespace) -> None:
    import msgspec

    from universal_vqa.evaluation.comparison import compare, format_comparison

    chosen = {name: getattr(arguments, name) for name in ("dataset", "split", "out")}
    for found in compare(*arguments.runs, **chosen):
        print(msgspec.json.encode(found).decode() if arguments.json else format_comparison(found))
