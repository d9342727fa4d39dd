"""The data of `configs/universal.py:demo`."""

from pathlib import Path

from data_prep.demo import scene_questions


def two_palettes(root: Path, names: str, scenes: int) -> None:
    """Two generated datasets, of unequal size, in which shapes take opposite sets of colours."""
    first, second = names.split("+")
    scene_questions(root, first, scenes - scenes // 4, palette="A", seed=1)
    scene_questions(root, second, scenes // 4, palette="B", seed=2)
