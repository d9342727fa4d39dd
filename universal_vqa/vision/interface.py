"""What every network that turns pictures into regions provides."""

from typing import Any

import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float
from PIL import Image

Found = tuple[Float[Array, "B N D"], Float[Array, "B N 4"]]  # boxes as fractions of the image
ABSENT = -1.0  # each corner of a region that is to be left out


def are_present(boxes: Float[np.ndarray, "... N 4"]) -> Bool[np.ndarray, "... N"]:
    return (boxes != ABSENT).any(-1)


class RegionNetwork(nnx.Module):
    """An extractor, which gives every picture up to `region_count` regions of `width` features."""

    region_count: int
    width: int
    allows_bfloat16 = False  # only if its features then stay within 1% of those in float32
    # Lets a large JPEG be decoded at a smaller size, down to this. Features move by a few percent.
    enough_side: int | None = None

    def pixels_seen(self) -> int:
        """For each picture. The size of a batch follows from it."""
        raise NotImplementedError

    def fit(self, image: Image.Image) -> Any:
        """NumPy arrays of the same shapes for every image. It runs on the host, in threads."""
        raise NotImplementedError

    def regions(self, fitted: Any, dtype: DTypeLike) -> Found:
        """Features and boxes for a stack of those."""
        raise NotImplementedError
