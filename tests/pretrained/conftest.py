import shutil
from pathlib import Path

import numpy as np
import pytest

import universal_vqa
from universal_vqa.layers import precision

TINY = Path(__file__).parent.parent / "fixtures" / "tiny_blip"


@pytest.fixture(scope="package", autouse=True)
def _in_float32():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(precision, "_has_bfloat16", lambda: False)
        yield


@pytest.fixture(scope="package")
def tiny():
    return TINY


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(TINY, tmp_path / "copy")


@pytest.fixture(scope="package")
def expected():
    return dict(np.load(TINY / "reference.npz"))


@pytest.fixture(scope="package")
def model(_in_float32):
    return universal_vqa.load(TINY)
