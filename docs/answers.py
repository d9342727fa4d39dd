"""Draws the README's picture: `pip install scikit-image && python docs/answers.py`.

The photographs are scikit-image's samples. The answers are shown as they come, right or wrong.
"""

from pathlib import Path

import skimage.data
from PIL import Image, ImageDraw, ImageOps

import universal_vqa

MODEL = "Salesforce/blip-vqa-base"
PHOTOGRAPHS = {  # its credit, and the questions
    "astronaut": ("NASA, public domain", "What is her job?", "What color is her suit?"),
    "chelsea": ("Stefan van der Walt, CC0", "What animal is this?", "Are its eyes open?"),
    "coffee": ("Rachel Michetti, CC0", "What is in the cup?", "What is the table made of?"),
    "rocket": ("SpaceX, public domain", "What is in the middle?", "Are the lights on?"),
}
WIDTH, HEIGHT, GAP, PITCH = 320, 250, 20, 68  # in pixels; the last is of a question and its answer
INK, SOFT, ACCENT = "#1a2230", "#566171", "#1f5fd0"


def main() -> None:
    model = universal_vqa.load(MODEL)
    sheet = Image.new("RGB", (len(PHOTOGRAPHS) * (WIDTH + GAP) + GAP, HEIGHT + 210), "white")
    pen = ImageDraw.Draw(sheet)
    for column, (name, (credit, *questions)) in enumerate(PHOTOGRAPHS.items()):
        photograph, x = Image.fromarray(getattr(skimage.data, name)()), GAP + column * (WIDTH + GAP)
        sheet.paste(ImageOps.fit(photograph, (WIDTH, HEIGHT), centering=(0.5, 0)), (x, GAP))
        pen.text((x, GAP + HEIGHT + 5), credit, SOFT, font_size=14)
        for row, question in enumerate(questions):
            (best,), y = model.answer(photograph, question, top=1), HEIGHT + 56 + row * PITCH
            pen.text((x, y), question, INK, font_size=22)
            pen.text((x, y + 27), best.answer, ACCENT, font_size=26, stroke_width=0.4)
    sheet.save(Path(__file__).with_suffix(".jpg"), quality=85, subsampling=0)


if __name__ == "__main__":
    main()
