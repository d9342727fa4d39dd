"""`uvqa train`."""

import argparse
import pkgutil
from pathlib import Path

from universal_vqa.cli import flags


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help="such as configs/ramen_clevr.py:demo")
    parser.add_argument("--workdir", type=Path, help="the run's folder (default: under runs/)")
    flags.add_data_dir(parser)
    flags.add_skip_missing(parser)
    parser.set_defaults(overrides=[])
    parser.epilog = "--config.KEY=VALUE changes one value, such as --config.optimizer.rate=1e-3."


def run(arguments: argparse.Namespace) -> None:
    from universal_vqa.config import default_workdir, load_config
    from universal_vqa.data.catalog import data_root
    from universal_vqa.training import runtime
    from universal_vqa.training.train import train

    root = data_root(arguments.data_dir)
    runtime.start()
    config = load_config(arguments.config, arguments.overrides)
    if arguments.skip_missing:
        config.skip_missing = True
    if config.demo:
        with runtime.first_process_first():
            options = config.demo.to_dict()
            pkgutil.resolve_name(options.pop("maker"))(root, config.dataset, **options)
    train(config, arguments.workdir or default_workdir(arguments.config), root)
