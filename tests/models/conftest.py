from pathlib import Path

import jax
import pytest

from tests.goldens import Golden


@pytest.fixture
def open_golden():
    with jax.enable_x64():
        yield lambda name: Golden(Path(__file__).parent / "goldens" / f"{name}.npz")
