import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from data_prep.datasets.clevr import Clevr
from data_prep.features import extract
from data_prep.features.request import Request
from data_prep.prepare import prepare
from data_prep.scenes.generate import generate


@pytest.fixture(scope="session", autouse=True)
def _keep_out_of_the_users_data(tmp_path_factory):
    os.environ["UNIVERSAL_VQA_DATA"] = str(tmp_path_factory.mktemp("default_data"))


def pytest_configure(config):
    """Compiling is most of a test's time, so all tests and their child processes share a cache."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="compiled")
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    os.environ["JAX_NUM_CPU_DEVICES"] = "1"  # or a command could change it for all later tests
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"


@pytest.fixture(autouse=True)
def _optimise_goldens(request):
    """Tiny programs take longer to optimise than to run, so only goldens are compiled in full."""
    import jax  # after `pytest_configure`, whose settings it reads

    jax.config.update("jax_disable_most_optimizations", "golden" not in request.node.name)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session")
def reference():
    """The folder of real data samples and of the reference implementations' outputs."""
    if not (folder := os.environ.get("UNIVERSAL_VQA_REFERENCE")):
        pytest.skip("UNIVERSAL_VQA_REFERENCE does not name the reference folder")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_source(tmp_path_factory):
    """Forty generated training scenes in CLEVR's layout. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("tiny_source")
    generate(folder, scenes=40)
    return folder


@pytest.fixture(scope="session")
def tiny_data(tiny_source, tmp_path_factory):
    """A data folder in which they are the dataset `tiny`, with scene features."""
    root = tmp_path_factory.mktemp("tiny_data")
    extract(Request(prepare(Clevr(tiny_source), "clevr", "tiny", root), "scene"))
    return root


@pytest.fixture
def stored(tmp_path):
    """A run and its data of format version 1, which cost no training."""
    shutil.unpack_archive(Path(__file__).parent / "fixtures" / "format_1.zip", tmp_path)
    return tmp_path / "run", tmp_path / "data"


@pytest.fixture(scope="session")
def pipeline():
    """The name or folder of the spaCy pipeline that synthesis uses."""
    name = os.environ.get("UNIVERSAL_VQA_SPACY") or "en_core_web_md"
    if not Path(name).is_dir() and not importlib.util.find_spec(name):
        pytest.skip(f"spaCy's {name} is not installed: python -m spacy download {name}")
    return name
