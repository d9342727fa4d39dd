"""Training speed on random data, as one JSON line for each model, shape and mode.

    python benchmarks/train.py --models ramen --shapes clevr vqa2 --modes step resident streaming

`step` repeats the optimiser step on a batch that is already on the device. `resident` and
`streaming` run `uvqa train` itself and read its speed, input pipeline included, from its events.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX.proto import event_pb2

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.random_data import SHAPES, prepare_random
from universal_vqa.models import MODELS
from universal_vqa.training import runtime

TIMINGS = 3


def time_step(config_name: str, overrides: list[str], root: Path, steps: int) -> dict[str, Any]:
    import jax

    from universal_vqa.config import load_config
    from universal_vqa.training.loop import Loop
    from universal_vqa.training.train import create_task

    task = create_task(load_config(config_name, overrides), root)
    loop = Loop(task)
    state, feed = loop.fresh_state(), next(task.mesh.feed(loop.read, range(1)))
    timings = []
    for count in [max(steps, 2), *[steps] * TIMINGS]:  # the first compiles
        start = time.perf_counter()
        for _ in range(count):
            state = loop.step(state, task.constants, feed)
        jax.block_until_ready(state)
        timings.append(1000 * (time.perf_counter() - start) / count)
    return {"ms": statistics.median(timings[1:])} | {"parameters": loop.parameters}


def time_command(config_name: str, overrides: list[str], root: Path, batch: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as workdir:
        flags = [f"--config={config_name}", f"--workdir={workdir}", f"--data_dir={root}"]
        command = [sys.executable, "-m", "universal_vqa.main", *flags, *overrides]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        speeds = logged(Path(workdir), "train/questions_per_s")[1:]  # the first compiles
        waits = logged(Path(workdir), "train/input_wait")[1:]
    parameters = printed.partition(" parameters")[0].split()[-1].replace(",", "")
    return {
        "ms": 1000 * batch / statistics.median(speeds),
        "parameters": int(parameters),
        "input_wait": round(statistics.median(waits), 3),
    }


def logged(workdir: Path, tag: str) -> list[float]:
    """A scalar's values. An event file frames each record with its length and two checksums."""
    data, values = next(workdir.glob("events.*")).read_bytes(), []
    while data:
        length = int.from_bytes(data[:8], "little")
        event = event_pb2.Event.FromString(data[12 : 12 + length])
        values += [value.simple_value for value in event.summary.value if value.tag == tag]
        data = data[16 + length :]
    return values


def measure(model: str, shape: str, mode: str, batch: int, steps: int) -> dict[str, Any]:
    if mode == "step":
        runtime.start()  # first, as in the command
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        # One epoch gives the timings and a warm-up.
        prepare_random(root, shape, SHAPES[shape], questions=batch * steps * (TIMINGS + 1))
        values = {
            "batch_size": batch,
            "epochs": 1,
            "holdout": 0,
            "runtime.log_every": steps,
            "runtime.save_minutes": np.inf,
            "runtime.features": "resident" if mode == "resident" else "streaming",
        }
        name = f"configs/benchmark.py:model={model},dataset={shape}"
        overrides = [f"--config.{key}={value}" for key, value in values.items()]
        if mode == "step":
            return time_step(name, overrides, root, steps)
        return time_command(name, overrides, root, batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument(
        "--modes", nargs="+", choices=["step", "resident", "streaming"], default=["step"]
    )
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--steps", type=int, help="in one timing (default: 3 on a CPU, else 200)")
    parser.add_argument("--row", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.row:
        row, batch = json.loads(arguments.row), arguments.batch
        result = measure(row["model"], row["shape"], row["mode"], batch, row.pop("steps"))
        speed = {
            "ms": round(result["ms"], 2),
            "questions_per_s": round(1000 * batch / result["ms"]),
        }
        print(json.dumps(row | result | speed))
        return

    # A process holds its accelerator until it ends, so this one never touches the device.
    device = _output_of("-c", "import jax; print(jax.devices()[0].device_kind)")
    steps = arguments.steps or (3 if device == "cpu" else 200)
    for mode, model, shape in itertools.product(
        arguments.modes, arguments.models, arguments.shapes
    ):
        row = {"model": model, "shape": shape, "mode": mode, "batch": arguments.batch}
        request = json.dumps(row | {"device": device, "steps": steps})
        print(_output_of(__file__, "--batch", str(arguments.batch), "--row", request), flush=True)


def _output_of(*arguments: str) -> str:
    done = subprocess.run(
        [sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True
    )
    return done.stdout.splitlines()[-1]


if __name__ == "__main__":
    main()
