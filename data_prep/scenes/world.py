"""What a CLEVR scene can hold (Johnson et al., CVPR 2017)."""

from typing import Any

Scene = dict[str, Any]  # one entry of a CLEVR scene file
SceneObject = dict[str, Any]
Palette = dict[str, tuple[str, ...]]  # the colours that each shape may take

# In the order in which English puts them: "the small red metal cube".
ATTRIBUTES = {
    "size": ("small", "large"),
    "color": ("gray", "red", "blue", "green", "brown", "purple", "cyan", "yellow"),
    "material": ("rubber", "metal"),
    "shape": ("cube", "sphere", "cylinder"),
}
RELATIONS = ("left", "right", "behind", "front")
MAX_OBJECTS = 10
IMAGE_WIDTH, IMAGE_HEIGHT = 480, 320
GENERATOR = "universal_vqa"  # in the `info` of generated files, so that none passes for CLEVR

_ANY = ATTRIBUTES["color"]
_DULL = ("gray", "blue", "brown", "yellow")
_BRIGHT = ("red", "green", "purple", "cyan")

# CoGenT's two conditions swap the colours of cubes and cylinders.
PALETTES: dict[str, Palette] = {
    "all": {"cube": _ANY, "cylinder": _ANY, "sphere": _ANY},
    "A": {"cube": _DULL, "cylinder": _BRIGHT, "sphere": _ANY},
    "B": {"cube": _BRIGHT, "cylinder": _DULL, "sphere": _ANY},
}
