"""Evidence, drawn on its picture."""

import math
import textwrap

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image, ImageDraw

from universal_vqa.inference.evidence import Evidence, View
from universal_vqa.reporting.formats import one_line
from universal_vqa.reporting.style import INK, plot_style
from universal_vqa.vision.pictures import Picture, open_picture

PANEL, BLANK = (420, 420), (420, 280)  # in pixels: the most for a picture, and the size without one
HEADER, GAP, DPI = 30, 8, 100
TAG = (50, 20)  # the room for a region's share; it is left out where a greater one stands
HIGHLIGHT = "#ffc933"
DARKEST = 0.55  # the brightness of what gets no weight
NAMED_REGIONS, NAMED_WORDS, NAMED_ABOVE = 3, 2, 1.1  # the last as a multiple of an even share
FAINTEST = 0.01  # the least share for which a word is named
DRAWN_EDGES = 12

Boxes = Float[np.ndarray, "N 4"]


@plot_style()
def draw_evidence(
    evidence: Evidence, picture: Picture | None = None, columns: int = 4
) -> Image.Image:
    """A panel for each view, bright where the weight is. Without a picture, on the bare boxes."""
    image = backdrop(picture, evidence.boxes)
    columns = min(columns, len(evidence.views))
    rows = math.ceil(len(evidence.views) / columns)
    cell = np.array([image.width + GAP, image.height + HEADER])
    size = cell * [columns, rows] - [GAP, 0]
    figure = Figure(tuple(size / DPI), DPI)
    boxes = evidence.boxes.clip(0, 1) * (2 * image.size)
    for place, view in enumerate(evidence.views):
        corner = cell * [place % columns, rows - 1 - place // columns]
        axes = figure.add_axes((*corner / size, *image.size / size))
        _draw_view(axes, view, np.asarray(image), boxes)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def backdrop(picture: Picture | None, boxes: Boxes) -> Image.Image:
    """The picture at the size of a panel, or else the outlines of its regions."""
    if picture is not None:
        image = open_picture(picture)
        # Boxes are fractions, so a sliver of a picture can be stretched to a size that shows them.
        size = np.array(image.size) * min(np.divide(PANEL, image.size))
        return image.resize(tuple(np.maximum(size, np.divide(PANEL, 3)).round().astype(int)))
    image = Image.new("RGB", BLANK, "#eef1f5")
    pen = ImageDraw.Draw(image)
    for x1, y1, x2, y2 in (boxes.clip(0, 1) * (2 * BLANK)).tolist():
        pen.polygon([x1, y1, x2, y1, x2, y2, x1, y2], outline="#667385")
    return image


def _draw_view(axes: Axes, view: View, pixels: np.ndarray, boxes: Boxes) -> None:
    height, width, _ = pixels.shape
    is_graph = view.edges is not None
    light = 0.75 if is_graph else _spotlight(view.weights, boxes, width, height)[..., None]
    lit = (pixels * light).astype(np.uint8)
    axes.imshow(lit, extent=(0, width, height, 0), aspect="auto", interpolation="nearest")
    axes.set_autoscale_on(False)
    axes.set_axis_off()
    axes.set_title(_title(view, width), y=1, pad=4, fontsize=13)
    if view.edges is not None:
        _draw_graph(axes, view.edges, view.weights, (boxes[:, :2] + boxes[:, 2:]) / 2)
        return
    tagged: list[tuple[float, float]] = []
    for region in np.argsort(-view.weights)[:NAMED_REGIONS]:
        if (weight := view.weights[region]) > NAMED_ABOVE / len(boxes):
            x1, y1, x2, y2 = boxes[region]
            line = {"edgecolor": HIGHLIGHT, "linewidth": 0.6 + 1.4 * weight / view.weights.max()}
            axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, **line))
            tag = {"facecolor": HIGHLIGHT, "linewidth": 0, "pad": 1}
            place = min(x1 + 1, width - TAG[0]), max(y1 - 5, 15)
            if all((abs(np.subtract(place, other)) >= TAG).any() for other in tagged):
                axes.text(*place, f"{weight:.0%}", color=INK, fontsize=11, bbox=tag)
                tagged.append(place)


def _spotlight(
    weights: Float[np.ndarray, " N"], boxes: Boxes, width: int, height: int
) -> Float[np.ndarray, "H W"]:
    """A pixel's brightness follows the heaviest region that covers it. A sum would light up
    wherever regions overlap."""
    heat = np.zeros((height, width))
    for region in np.argsort(weights):
        x1, y1, x2, y2 = boxes[region].round().astype(int)
        heat[y1:y2, x1:x2] = weights[region]
    return DARKEST + (1 - DARKEST) * heat / (heat.max() or 1)


def _draw_graph(
    axes: Axes,
    edges: Float[np.ndarray, "N N"],
    weights: Float[np.ndarray, " N"],
    centres: Float[np.ndarray, "N 2"],
) -> None:
    """The strongest edges, without their direction. A node's area is what others take from it."""
    first, second = np.triu_indices(len(edges), 1)
    strengths = (edges + edges.T)[first, second]
    chosen = np.argsort(strengths)[-DRAWN_EDGES:]
    widths = 3 * strengths[chosen] / (strengths.max(initial=0) or 1)
    lines = np.stack([centres[first[chosen]], centres[second[chosen]]], 1)
    axes.add_collection(LineCollection(list(lines), linewidths=widths, colors=HIGHLIGHT))
    areas = 10 + 140 * weights / (weights.max() or 1)
    axes.scatter(centres[:, 0], centres[:, 1], areas, "white", edgecolors=INK, zorder=3)


def _title(view: View, width: int) -> str:
    words = sorted(view.words, key=lambda pair: -pair[1])[:NAMED_WORDS]
    read = ", ".join(f"“{word}” {share:.0%}" for word, share in words if share >= FAINTEST)
    title = one_line(f"{view.title}: {read}" if read else view.title)
    return textwrap.shorten(title, max(width // 10, len(view.title) + 2), placeholder="…")
