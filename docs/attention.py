"""Draws the README's picture: `python docs/attention.py RUN`, for a MAC run on `scene` features.

The scenes are new, and the questions are chosen by their form, without regard to the answers.
"""

import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import universal_vqa
from data_prep.scenes.generate import generate
from universal_vqa.cli import main as uvqa
from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.question_set import read_questions
from universal_vqa.inference.evidence import explain
from universal_vqa.reporting.drawing import DPI, draw_evidence
from universal_vqa.reporting.style import plot_style

SEED, SCENES, ROWS, MOST_WORDS = 7, 40, 2, 14
RELATIONS = ("left", "right", "behind", "front")
CAPTION_HEIGHT, FOOTER_HEIGHT, MARGIN = 56, 48, 16  # in pixels
FOOTER = (
    "The words and objects that MAC attends to at each step. "
    "The scenes are generated, and it reads their oracle features, not their pixels."
)


def rows(run: str, folder: Path) -> Iterator[tuple[str, Image.Image]]:
    generate(source := folder / "scenes", scenes=SCENES, seed=SEED, images=True)
    data = [f"--source={source}", "--name=drawn", f"--data_dir={folder}"]
    uvqa(["prepare", "clevr", *data, "--features=scene"])
    model, shown = universal_vqa.load(run), set[str]()
    for question in read_questions(open_dataset(folder, "drawn"), "val"):
        words = question.text.split()
        suits = question.types["family"] == "query attribute" and len(words) <= MOST_WORDS
        if suits and not set(words).isdisjoint(RELATIONS) and question.image not in shown:
            shown.add(question.image)
            regions = model.stored_regions(question.image, "drawn", folder)
            evidence = explain(model, regions, question.text)
            (answer, score), (truth,) = evidence.answers[0], question.answers
            verdict = "✓" if answer == truth else f"✗ expected {truth}"
            picture = source / "images/val" / f"{question.image}.png"
            caption = f"{question.text}  →  {answer} ({score:.0%}) {verdict}"
            yield caption, draw_evidence(evidence, picture)


@plot_style()
def main(run: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        chosen = list(itertools.islice(rows(run, Path(folder)), ROWS))
    width, height = chosen[0][1].size
    pitch = height + CAPTION_HEIGHT
    figure = Figure(((width + 2 * MARGIN) / DPI, (ROWS * pitch + FOOTER_HEIGHT) / DPI), DPI)
    figure.text(MARGIN, MARGIN, FOOTER, size=15, transform=None)
    for place, (caption, drawing) in enumerate(reversed(chosen)):
        figure.figimage(np.asarray(drawing), MARGIN, bottom := FOOTER_HEIGHT + place * pitch)
        figure.text(MARGIN, bottom + height + 8, caption, size=19, weight="bold", transform=None)
    figure.savefig(Path(__file__).with_suffix(".jpg"), pil_kwargs={"quality": 87, "subsampling": 0})


if __name__ == "__main__":
    main(sys.argv[1])
