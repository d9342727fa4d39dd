"""`uvqa eval`."""

import argparse
from pathlib import Path

from universal_vqa.cli import flags


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's folder")
    parser.add_argument("--dataset", help="a prepared dataset (default: the one trained on)")
    parser.add_argument("--split", help="default: the dataset's evaluation splits")
    parser.add_argument("--checkpoint", choices=["best", "last"], default="best")
    parser.add_argument("--batch_size", type=int, default=0, help="default: the run's")
    parser.add_argument("--metric", help="vqa_accuracy_2016 is the rule that the papers used")
    flags.add_data_dir(parser)
    flags.add_skip_missing(parser)


def run(arguments: argparse.Namespace) -> None:
    from universal_vqa.training import runtime
    from universal_vqa.training.evaluation import evaluate

    runtime.start()
    evaluate(
        arguments.run,
        dataset=arguments.dataset,
        split=arguments.split,
        data_dir=arguments.data_dir,
        checkpoint=arguments.checkpoint,
        batch_size=arguments.batch_size,
        metric=arguments.metric,
        skip_missing=arguments.skip_missing,
    )
