"""Running commands as a user does, on models small enough to take seconds."""

import os
import subprocess
import sys

import numpy as np
import pytest

from universal_vqa import cli
from universal_vqa.checkpoints.restore import restore

TINY = {"epochs": 2, "batch_size": 32, "holdout": 0.2, "runtime.log_every": 4}


def uvqa(*arguments):
    cli.main([str(argument) for argument in arguments])


def refusal(*arguments):
    """The message with which a command ends. Any other exception fails the test."""
    with pytest.raises(SystemExit) as ending:
        uvqa(*arguments)
    assert str(ending.value.code).startswith("Error: ")
    return ending.value.code


def train_command(root, workdir, model="ramen", dataset="tiny", **values):
    """Dots in keys are written as two underscores."""
    values = TINY | {key.replace("__", "."): value for key, value in values.items()}
    return [
        "train",
        f"--config=configs/benchmark.py:model={model},dataset={dataset},small",
        f"--data_dir={root}",
        f"--workdir={workdir}",
        *(f"--config.{key}={value}" for key, value in values.items()),
    ]


def start(arguments, **environment):
    """The command as a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "universal_vqa", *map(str, arguments)],
        env=os.environ | {key: str(value) for key, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    printed = process.communicate()[0]
    assert process.returncode == 0, printed
    return printed


def saved_arrays(workdir, which="last"):
    params, stats, averaged = restore(workdir, which=which).weights
    averaged = {f"averaged.{name}": array for name, array in averaged.items()}
    return {name: np.asarray(array) for name, array in (params | stats | averaged).items()}
