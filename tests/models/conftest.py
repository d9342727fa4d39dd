import jax
import pytest

from tests.goldens import Golden


@pytest.fixture
def open_golden(reference):
    with jax.enable_x64():
        yield lambda name: Golden(reference / "goldens" / f"{name}.npz")
