import shutil

import pytest

from tests.helpers import train_command, uvqa

# With dropout, batch norm and averaged weights, so that every part of the state matters.
NOISY = {
    "network__classifier_dropout": 0.3,
    "optimizer__average_decay": 0.9,
    "optimizer__rate": 0.03,
    "batch_size": 104,
    "loss": "bce_mean",
    "schedule__warmup": 0,  # without a schedule, runs of any length share one compiled step
    "schedule__cosine": False,
}


@pytest.fixture(scope="session")
def command(tiny_data):
    return lambda workdir, **values: train_command(tiny_data, workdir, **NOISY | values)


@pytest.fixture(scope="session")
def unbroken(command, tmp_path_factory):
    """A finished run on one device. Read it only."""
    workdir = tmp_path_factory.mktemp("unbroken")
    uvqa(*command(workdir))
    return workdir


@pytest.fixture
def run(unbroken, tmp_path):
    """A copy of that run, elsewhere."""
    return shutil.copytree(unbroken, tmp_path / "copied run")
