"""`uvqa train`."""

import argparse
import json
from pathlib import Path

from universal_vqa.cli import flags, process


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help="such as configs/ramen_clevr.py:demo")
    parser.add_argument("--workdir", type=Path, help="the run's folder (default: under runs/)")
    parser.add_argument("--print_config", action="store_true", help="show every value, and stop")
    flags.add_data_dir(parser)
    flags.add_skip_missing(parser)
    parser.set_defaults(overrides=[])
    parser.epilog = "--config.KEY=VALUE changes one value, such as --config.optimizer.rate=1e-3."


def run(arguments: argparse.Namespace) -> None:
    from universal_vqa.checkpoints.run_folder import read_config
    from universal_vqa.config import as_json, default_workdir, load_config
    from universal_vqa.training.train import settle_config, train

    config = load_config(arguments.config, arguments.overrides)
    if arguments.skip_missing:
        config.skip_missing = True
    workdir = arguments.workdir or default_workdir(arguments.config)
    if arguments.print_config:
        config, _ = settle_config(config, workdir, arguments.data_dir)
        print(json.dumps(as_json(config), indent=2))
        return
    rows = config.runtime.get("cpu_device_rows", 0) * config.runtime.microbatches
    batch_size = read_config(workdir).get("batch_size", config.batch_size)  # a run keeps its own
    if 0 < rows <= batch_size and batch_size % rows == 0:
        process.share_among_cores(batch_size // rows)
    process.start_jax()
    train(config, workdir, arguments.data_dir)
