"""What all figures share: their look, and how they get into a page."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator

import matplotlib.style
from matplotlib.figure import Figure
from PIL import Image

INK, FAINT = "#1c2430", "#e3e7ed"
STYLE = {
    "text.parse_math": False,  # a question with two dollar signs is no formula
    "text.color": INK,
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.edgecolor": "#98a2b0",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "universal_vqa",  # the same runs give the same page
}


@contextlib.contextmanager
def plot_style() -> Iterator[None]:
    """Over matplotlib's defaults, since a user's own settings can send text through LaTeX."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def data_url(picture: Figure | Image.Image) -> str:
    file = io.BytesIO()
    if isinstance(picture, Figure):
        picture.savefig(file, format=(kind := "svg"), metadata={"Date": None}, bbox_inches="tight")
        kind += "+xml"
    else:
        picture.save(file, kind := "webp", quality=80, method=2)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
