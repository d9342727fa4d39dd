"""`uvqa eval`."""

import argparse
from pathlib import Path

from universal_vqa.cli import flags, process


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", type=Path, metavar="RUN", help="a run's folder, or a pretrained model"
    )
    parser.add_argument("--dataset", help="a prepared dataset (default: the one trained on)")
    parser.add_argument("--split", help="default: the dataset's evaluation splits")
    parser.add_argument("--checkpoint", choices=["best", "last"], default="best")
    parser.add_argument("--batch_size", type=int, default=0, help="default: the run's")
    parser.add_argument("--metric", help="vqa_accuracy_2016 is the rule that the papers used")
    parser.add_argument(
        "--calibrate_on", metavar="SPLIT", help="first fit its confidence to this unseen split"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="for the results (default: RUN)")
    parser.add_argument("--images", type=Path, help="pictures to extract, if they have moved")
    parser.add_argument(
        "--from", dest="origin", metavar="PATH", type=Path, help="the extractor, if it has moved"
    )
    flags.add_data_dir(parser)
    flags.add_skip_missing(parser)


def run(arguments: argparse.Namespace) -> None:
    from universal_vqa.evaluation.evaluate import evaluate

    process.start_jax()
    evaluate(
        arguments.run,
        dataset=arguments.dataset,
        split=arguments.split,
        data_dir=arguments.data_dir,
        checkpoint=arguments.checkpoint,
        batch_size=arguments.batch_size,
        out=arguments.out,
        images=arguments.images,
        extractor_from=arguments.origin,
        metric=arguments.metric,
        calibrate_on=arguments.calibrate_on,
        skip_missing=arguments.skip_missing,
    )
