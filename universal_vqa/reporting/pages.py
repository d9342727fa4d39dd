"""The HTML templates. Every value that goes into them is escaped."""

import base64
import io
from typing import Any

import jinja2
from PIL import Image


def data_url(image: Image.Image) -> str:
    image.save(file := io.BytesIO(), "webp", quality=80, method=2)
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"


TEMPLATES = jinja2.Environment(
    loader=jinja2.ChoiceLoader(
        [jinja2.PackageLoader(f"universal_vqa.{name}") for name in ("reporting", "serving")]
    ),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["data_url"] = data_url


def render(template: str, **values: Any) -> bytes:
    """A file's name can hold bytes that are not UTF-8, and those become question marks."""
    return TEMPLATES.get_template(template).render(values).encode(errors="replace")
