"""How long a command takes to start, as one JSON line for each.

    python benchmarks/start.py help ramen mac

`help` is `uvqa --help`. A model stands for `uvqa train` up to the end of its first step, at batch
64 on random data of CLEVR's size, which takes 4.3 GB of disk.
"""

import argparse
import functools
import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.command import cold_and_warm, measure, measure_python
from benchmarks.random_data import SHAPES, prepare_random

QUESTIONS, IMAGES = 699_989, 70_000
FIRST_STEP = """
import os
from universal_vqa.cli import main
from universal_vqa.training.monitor import Monitor
Monitor.log = lambda *_: os._exit(0)
main()
"""


def time_first_step(model: str, root: Path) -> dict[str, float]:
    dataset = prepare_random(root, SHAPES["clevr"]._replace(images=IMAGES), QUESTIONS)
    values = {"dataset": dataset, "batch_size": 64, "word_pieces": "", "runtime.log_every": 1}
    with tempfile.TemporaryDirectory() as workdir:
        flags = [f"--config=configs/benchmark.py:model={model}", f"--workdir={workdir}"]
        flags += [f"--data_dir={root}", *(f"--config.{k}={v}" for k, v in values.items())]
        return cold_and_warm(functools.partial(measure_python, "-c", FIRST_STEP, "train", *flags))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="+", help="help, or a model")
    parser.add_argument("--data_dir", type=Path, help="keeps the random data for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for what in arguments.what:
            if what == "help":
                figures = {
                    "seconds": statistics.median(measure("--help").seconds for _ in range(5))
                }
            else:
                figures = time_first_step(what, arguments.data_dir or Path(folder))
            print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
