"""A detector's boxes, drawn on its pictures."""

import math
from collections.abc import Sequence

from PIL import Image, ImageDraw

from universal_vqa.vision.detection_metrics import Outcome

WIDTH, HEIGHT, COLUMNS = 480, 320, 3
NAMED_ABOVE = 0.2  # confidence


def contact_sheet(
    images: Sequence[Image.Image], outcomes: Sequence[Outcome], classes: Sequence[str]
) -> Image.Image:
    """True boxes are green. Regions are yellow and named where the class is likely, else grey."""
    sheet = Image.new("RGB", (COLUMNS * WIDTH, math.ceil(len(images) / COLUMNS) * HEIGHT))
    corner = [WIDTH, HEIGHT] * 2
    for place, (image, (truth, found, confidence)) in enumerate(zip(images, outcomes, strict=True)):
        tile = image.resize((WIDTH, HEIGHT))
        pen = ImageDraw.Draw(tile)
        for box in truth.boxes * corner:
            pen.rectangle(box.tolist(), outline="lime")
        for box, label, sure in zip(found.boxes * corner, found.classes, confidence, strict=True):
            pen.rectangle(box.tolist(), outline="yellow" if sure > NAMED_ABOVE else "silver")
            if sure > NAMED_ABOVE:
                pen.text((box[0], box[1] - 11), classes[label], fill="white")
        sheet.paste(tile, (place % COLUMNS * WIDTH, place // COLUMNS * HEIGHT))
    return sheet
