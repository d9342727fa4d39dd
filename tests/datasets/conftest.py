import pytest


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty data folder, which commands use without being told."""
    monkeypatch.setenv("UNIVERSAL_VQA_DATA", str(tmp_path / "data"))
    return tmp_path / "data"
