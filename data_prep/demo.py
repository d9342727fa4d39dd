"""The data of `:demo` configs, made by the same steps as a user's."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from data_prep.datasets import open_release
from data_prep.features import extract
from data_prep.features.request import Request
from data_prep.prepare import prepare
from data_prep.scenes.generate import CAPTIONS, generate
from data_prep.scenes.template import BUILT_IN, Template, load_templates
from universal_vqa.data import catalog

DEMO_CAPTIONS, DEMO_QUESTIONS = "demo_captions", "demo_captions_questions"


def scene_questions(root: Path, name: str, scenes: int, **options: Any) -> None:
    """Questions from the built-in templates, with `scene` features."""
    for folder in _unless_made(root, [name], scenes, *options.values()):
        generate(folder, scenes=scenes, **options)
        _prepare("clevr", folder, name, root)


def two_palettes(root: Path, names: str, scenes: int) -> None:
    """Two generated datasets, of unequal size, in which shapes take opposite sets of colours."""
    first, second = names.split("+")
    scene_questions(root, first, scenes - scenes // 4, palette="A", seed=1)
    scene_questions(root, second, scenes // 4, palette="B", seed=2)


def scene_captions(root: Path, _: str, scenes: int) -> None:
    captioned_scenes(root, DEMO_CAPTIONS, DEMO_QUESTIONS, scenes)


def captioned_scenes(
    root: Path, captions: str, questions: str, scenes: int, **pyramid: Any
) -> None:
    """Captions of scenes, and questions on the same scenes that share no template with them.

    With a pyramid's options the scenes are drawn, and their features come from the pixels.
    """
    for folder in _unless_made(root, [captions, questions], scenes):
        templates = list(filter(captions_can_teach, load_templates(BUILT_IN)))
        generate(folder, scenes=scenes, templates=templates, captions=True, images=bool(pyramid))
        _prepare("clevr", folder, questions, root, **pyramid)
        _prepare("captions", folder / CAPTIONS, captions, root, **pyramid)


def drawn_scenes(root: Path, name: str, scenes: int) -> None:
    """The data of the detector's `:demo`. Its pictures stay in the data folder."""
    folder = root / "generated" / f"{name}-{scenes}"
    if not folder.exists():
        generate(folder, scenes=scenes, images=True)
    if name not in catalog.prepared_names(root) or (
        catalog.open_dataset(root, name).source != str(folder)
    ):
        prepare(open_release("clevr", folder), "clevr", name, root)


DEMO_DATA: dict[str, Callable[..., None]] = {
    make.__name__: make for make in (scene_questions, two_palettes, scene_captions, drawn_scenes)
}


def captions_can_teach(template: Template) -> bool:
    """Existence, number and colour, of things that are described without relations."""
    steps = [node.type for node in template.nodes[1:]]
    return steps in (["filter_exist"], ["filter_count"], ["filter_unique", "query_color"])


def _prepare(kind: str, source: Path, name: str, root: Path, **pyramid: Any) -> None:
    dataset = prepare(open_release(kind, source), kind, name, root)
    extract(Request(dataset, "pooled_pyramid" if pyramid else "scene", options=pyramid))


def _unless_made(root: Path, names: list[str], *recipe: Any) -> Iterator[Path]:
    """A folder to generate in, or none if the datasets are still as this recipe made them."""
    marker = catalog.question_folder(root, names[0]) / "-".join(map(str, ["demo", *recipe]))
    present = [catalog.open_dataset(root, n) for n in names if n in catalog.prepared_names(root)]
    whole = [dataset.name for dataset in present if dataset.generated and dataset.store_names()]
    if marker.exists() and whole == names:
        return
    for stale in marker.parent.glob("demo-*"):
        stale.unlink()
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
    marker.touch()
