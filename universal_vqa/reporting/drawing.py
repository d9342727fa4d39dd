"""Evidence, drawn on its picture. Words stay outside the pixels, so they can be in any script."""

from typing import NamedTuple

import matplotlib
import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFilter

from universal_vqa.inference.evidence import Evidence, View
from universal_vqa.vision.pictures import Picture, open_picture

PANEL, BLANK = (420, 420), (420, 280)  # in pixels: the most for a picture, and the size without one
HIGHLIGHT, INK = "#ffc933", "#1c2430"
DARKEST = 0.55  # the brightness of what gets no weight
HEAT_OPACITY, HEAT_BLUR = (0.3, 0.7), 9  # where it is coldest and hottest; in pixels
NAMED_REGIONS, NAMED_WORDS, NAMED_ABOVE = 3, 2, 1.1  # the last as a multiple of an even share
FAINTEST = 0.01  # the least share for which a word is named
DRAWN_EDGES, OVERSAMPLING = 12, 3  # Pillow's lines are jagged

HEAT = "The heat map is yellow where the weight is greatest, and dark where it is least."
BOXES = "Yellow boxes mark the regions with the most weight, and give their shares."
GRAPH = "Yellow lines are the graph's strongest edges. Others take more from a larger node."

Boxes = Float[np.ndarray, "N 4"]
Weights = Float[np.ndarray, " N"]


class Panel(NamedTuple):
    title: str
    image: Image.Image
    legend: str = ""


def draw_views(evidence: Evidence, picture: Picture | None = None) -> list[Panel]:
    """A panel for each view. Without a picture, on the bare boxes."""
    image = backdrop(picture, evidence.boxes)
    boxes, panels = evidence.boxes.clip(0, 1) * (2 * image.size), []
    for view in evidence.views:
        if view.edges is not None:
            drawn, legend = _graph(image, boxes, view.weights, view.edges), GRAPH
        elif _are_windows(evidence.boxes):
            drawn, legend = _heat_map(image, boxes, view.weights), HEAT
        else:
            drawn, legend = _spotlight(image, boxes, view.weights), BOXES
        panels.append(Panel(_title(view), drawn, legend))
    return panels


def backdrop(picture: Picture | None, boxes: Boxes) -> Image.Image:
    """The picture at the size of a panel, or else the outlines of its regions."""
    if picture is not None:
        return thumbnail(picture)
    image = Image.new("RGB", BLANK, "#eef1f5")
    pen = ImageDraw.Draw(image)
    for box in boxes.clip(0, 1) * (2 * BLANK):
        _outline(pen, box, "#667385", 1)
    return image


def thumbnail(picture: Picture) -> Image.Image:
    image = open_picture(picture)
    # Boxes are fractions, so a sliver of a picture can be stretched to a size that shows them.
    size = np.array(image.size) * min(np.divide(PANEL, image.size))
    return image.resize(tuple(np.maximum(size, np.divide(PANEL, 3)).round().astype(int)))


def _are_windows(boxes: Boxes) -> bool:
    """A grid's or a pyramid's windows have a few sizes, and each object has its own."""
    return 2 * len(np.unique((boxes[:, 2:] - boxes[:, :2]).round(4), axis=0)) <= len(boxes)


def _heat_map(image: Image.Image, boxes: Boxes, weights: Weights) -> Image.Image:
    """A pixel has the mean weight of the windows over it. Their sum would light up the centre."""
    x1, y1, x2, y2 = boxes.T[..., None].round()
    x, y = np.arange(image.width), np.arange(image.height)
    columns, rows = 1.0 * ((x1 <= x) & (x < x2)), 1.0 * ((y1 <= y) & (y < y2))
    heat = (rows.T * weights) @ columns / np.maximum(rows.T @ columns, 1)
    heat = (heat - heat.min()) / (heat.max() or 1)  # so that even weights show nothing
    levels = Image.fromarray((255 * heat).astype(np.uint8))
    blurred = np.asarray(levels.filter(ImageFilter.GaussianBlur(HEAT_BLUR)))
    heat = blurred * heat.max() / (blurred.max() or 1)
    opacity = np.interp(heat, (0, 1), HEAT_OPACITY)
    colours = Image.fromarray(matplotlib.colormaps["inferno"](heat, opacity, bytes=True))
    return Image.composite(colours, image, colours).convert("RGB")


def _spotlight(image: Image.Image, boxes: Boxes, weights: Weights) -> Image.Image:
    """A pixel's brightness follows the heaviest region that covers it."""
    light, heaviest_first = np.zeros((image.height, image.width, 1)), np.argsort(-weights)
    for region in heaviest_first[::-1]:
        x1, y1, x2, y2 = boxes[region].round().astype(int)
        light[y1:y2, x1:x2] = weights[region] / (weights.max() or 1)
    brightness = np.interp(light, (0, 1), (DARKEST, 1))
    lit = Image.fromarray((np.asarray(image) * brightness).astype(np.uint8))
    pen = ImageDraw.Draw(lit)
    for region in heaviest_first[:NAMED_REGIONS][::-1]:  # the greatest share ends on top
        if weights[region] > NAMED_ABOVE / len(boxes):
            _outline(pen, box := boxes[region], HIGHLIGHT, 2)
            corner = min(box[0] + 3, image.width - 52), max(box[1] - 24, 0)
            tag: dict = {"xy": corner, "text": f"{weights[region]:.0%}", "font_size": 21}
            pen.rectangle(np.add(pen.textbbox(**tag), (-3, -3, 3, 3)).tolist(), HIGHLIGHT)
            pen.text(**tag, fill=INK)
    return lit


def _graph(
    image: Image.Image, boxes: Boxes, weights: Weights, edges: Float[np.ndarray, "N N"]
) -> Image.Image:
    """The strongest edges, without their direction. A node's area is what others take from it."""
    large = image.resize((OVERSAMPLING * image.width, OVERSAMPLING * image.height))
    pen = ImageDraw.Draw(dimmed := large.point(lambda value: 0.75 * value))
    centres = (OVERSAMPLING * (boxes[:, :2] + boxes[:, 2:]) / 2).tolist()
    first, second = np.triu_indices(len(edges), 1)
    strengths = (edges + edges.T)[first, second]
    for edge in np.argsort(strengths)[-DRAWN_EDGES:]:
        width = round(4 * OVERSAMPLING * strengths[edge] / (strengths.max() or 1))
        pen.line([*centres[first[edge]], *centres[second[edge]]], HIGHLIGHT, width)
    for centre, share in zip(centres, weights / (weights.max() or 1), strict=True):
        pen.circle(centre, OVERSAMPLING * (5 + 70 * share) ** 0.5, "white", INK, OVERSAMPLING)
    return dimmed.reduce(OVERSAMPLING)


def _outline(
    pen: ImageDraw.ImageDraw, box: Float[np.ndarray, "4"], colour: str, width: int
) -> None:
    x1, y1, x2, y2 = box.tolist()  # `rectangle` would refuse an imported box that is inside out
    pen.polygon([x1, y1, x2, y1, x2, y2, x1, y2], outline=colour, width=width)


def _title(view: View) -> str:
    words = sorted(view.words, key=lambda pair: -pair[1])[:NAMED_WORDS]
    read = ", ".join(f"“{word}” {share:.0%}" for word, share in words if share >= FAINTEST)
    return f"{view.title}: {read}" if read else view.title
