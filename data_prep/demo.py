"""The data of `:demo` configs, made by the same steps as a user's."""

import tempfile
from pathlib import Path

from data_prep.datasets.clevr import Clevr
from data_prep.features import extract
from data_prep.features.request import Request
from data_prep.prepare import prepare
from data_prep.scenes.generate import generate
from universal_vqa.data import catalog


def scene_questions(root: Path, name: str, scenes: int) -> None:
    """Questions from the built-in templates, with `scene` features."""
    marker = catalog.question_folder(root, name) / f"demo-{scenes}"
    if marker.exists():
        return
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), scenes=scenes)
        extract(Request(prepare(Clevr(Path(folder)), "clevr", name, root), "scene"))
    for stale in marker.parent.glob("demo-*"):
        stale.unlink()
    marker.touch()
