import pytest

from benchmarks.random_pictures import save_backbone
from data_prep.scenes.generate import generate


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return save_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """Twenty-eight training scenes and six for validation, with pictures. Do not change it."""
    folder = tmp_path_factory.mktemp("drawn")
    generate(folder, scenes=28, images=True)
    return folder
