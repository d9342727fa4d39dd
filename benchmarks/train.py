"""A model's speed on random data, as one JSON line for each model, shape and mode.

    python benchmarks/train.py --models ramen --shapes clevr vqa2 --modes step resident streaming

`step` repeats the optimiser step on a batch that is already on the device. `resident` and
`streaming` time `uvqa train` itself, input pipeline included. `inference` times evaluation and
`answer`. The shape `captions` is zero-shot pre-training.
"""

import argparse
import contextlib
import io
import itertools
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.command import measure_python
from benchmarks.random_data import SHAPES, prepare_random, shape_for
from benchmarks.timings import MODES, MOST, Experiment
from universal_vqa.cli import process
from universal_vqa.layers.kernels.product import on_cpu
from universal_vqa.models import MODELS

MICROBATCH = 32  # of the Encoder's pre-training, as in its recipe


def set_up(row: dict[str, Any], steps: int, root: Path) -> Experiment:
    model, shape, batch = row["model"], row["shape"], row["batch"]
    # No timing may reach the end of the epoch, where the run is saved.
    dataset = prepare_random(root, shape_for(model, shape), batch * steps * (MOST + 2))
    values = {
        "dataset": dataset,
        "batch_size": batch,
        "holdout": 0,
        "word_pieces": "",
        "runtime.eval_batch_size": batch,
        "runtime.log_every": steps,
        "runtime.save_minutes": "inf",
        "runtime.features": "resident" if row["mode"] == "resident" else "streaming",
    }
    config = f"configs/benchmark.py:model={model},dataset={shape}"
    if shape == "captions":
        config, values["questions_per_image"] = f"configs/zero_shot.py:model={model}", 0
        values["runtime.microbatches"] = max(batch // MICROBATCH, 1) if model == "encoder" else 1
    overrides = [f"--config.{key}={value}" for key, value in values.items()]
    return Experiment(config, overrides, str(root))


def measure(row: dict[str, Any], steps: int | None, root: Path) -> dict[str, Any]:
    process.start_jax()
    steps = steps or (1 if on_cpu() else 100)
    figures = MODES[row["mode"]](set_up(row, steps, root), steps)
    speed = round(1000 * row["batch"] / figures["ms"], 1)
    device = jax.devices()[0].device_kind
    return figures | {"ms": round(figures["ms"], 2), "questions_per_s": speed, "device": device}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["clevr", "vqa2"])
    parser.add_argument("--modes", nargs="+", choices=MODES, default=["step"])
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--steps", type=int, help="in one timing (default: 1 on a CPU, else 100)")
    parser.add_argument("--data_dir", type=Path, help="keeps the random data for the next time")
    arguments = parser.parse_args()
    process.restart_with_huge_pages()  # as `uvqa train` does
    rows = list(itertools.product(arguments.modes, arguments.models, arguments.shapes))
    with tempfile.TemporaryDirectory() as folder:
        root = arguments.data_dir or Path(folder)
        for mode, model, shape in rows:
            if len(rows) > 1:  # a process for each, so that its peak memory is its own
                one = ["--modes", mode, "--models", model, "--shapes", shape, "--data_dir", root]
                print(measure_python(*sys.argv, *one).printed, end="", flush=True)
                continue
            row = {"model": model, "shape": shape, "mode": mode, "batch": arguments.batch}
            with contextlib.redirect_stdout(io.StringIO()):
                row |= measure(row, arguments.steps, root)
            print(json.dumps(row))


if __name__ == "__main__":
    main()
