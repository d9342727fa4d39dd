"""The data of `:demo` configs, made by the same steps as a user's."""

import tempfile
from pathlib import Path
from typing import Any

from data_prep.datasets.clevr import Clevr
from data_prep.features import extract
from data_prep.features.request import Request
from data_prep.prepare import prepare
from data_prep.scenes.generate import generate
from universal_vqa.data import catalog


def scene_questions(root: Path, name: str, scenes: int, **options: Any) -> None:
    """Questions from the built-in templates, with `scene` features."""
    recipe = "-".join(map(str, ["demo", scenes, *options.values()]))
    marker = catalog.question_folder(root, name) / recipe
    if marker.exists():
        return
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), scenes=scenes, **options)
        extract(Request(prepare(Clevr(Path(folder)), "clevr", name, root), "scene"))
    for stale in marker.parent.glob("demo-*"):
        stale.unlink()
    marker.touch()
