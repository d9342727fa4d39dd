"""The data of `uvqa sweep TABLE:demo`, which is smaller than one run's demo as there are many."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from data_prep.demo import captioned_scenes, scene_questions

SCENES, CAPTIONED_SCENES, DRAWN_SCENES = 4_000, 1_500, 400
PYRAMID = {"grids": (1, 3, 5, 7, 9), "size": 128}


def sweep_data(root: Path, table: str) -> list[str]:
    """Makes what that table needs, unless it is there, and returns the datasets' names."""
    if table != "levels":
        return _make(root, table)
    # The ResNet would hold an accelerator, which the sweep's runs need, until its process ended.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_make, root, table).result()


def _make(root: Path, table: str) -> list[str]:
    if table in ("comparison", "ramen", "clevr"):
        scene_questions(root, "demo_sweep", SCENES)
        return ["demo_sweep"]
    drawn = table == "levels"
    stem, scenes = ("demo_drawn", DRAWN_SCENES) if drawn else ("demo_sweep", CAPTIONED_SCENES)
    captions, questions = f"{stem}_captions", f"{stem}_questions"
    captioned_scenes(root, captions, questions, scenes, **PYRAMID if drawn else {})
    return [captions, questions]
