"""`uvqa train`."""

import argparse
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from universal_vqa.cli import flags

if TYPE_CHECKING:
    from ml_collections import ConfigDict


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

    root = data_root(arguments.data_dir)
    runtime.start()
    config = load_config(arguments.config, arguments.overrides)
    if arguments.skip_missing:
        config.skip_missing = True
    train_with_demo(config, arguments.workdir or default_workdir(arguments.config), root)


def train_with_demo(config: "ConfigDict", workdir: Path, root: Path) -> None:
    """Trains, after making whatever a demo needs: its data, and the run that it continues."""
    from universal_vqa.config import default_workdir, load_config
    from universal_vqa.training import runtime
    from universal_vqa.training.train import train

    if options := config.demo.to_dict():
        maker, parent = options.pop("maker"), options.pop("parent", "")
        with runtime.first_process_first():
            pkgutil.resolve_name(maker)(root, config.dataset, **options)
        start = default_workdir(parent)
        if parent and Path(config.init_from) == start and not (start / "results.json").exists():
            train(load_config(parent), start, root)
    train(config, workdir, root)
