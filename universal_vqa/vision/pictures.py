"""Any picture as the 8-bit sRGB image that a person sees."""

import functools
import io
import os
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageCms, ImageFile, ImageOps

from universal_vqa.errors import UserError

Picture = str | os.PathLike | BinaryIO | Image.Image | np.ndarray
MAX_PIXELS = 80_000_000  # a decoder takes about a gigabyte for so many
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF")
# The value of white in Pillow's deep greyscale modes, which `convert` would clip at 255.
WHITE = {"I": 65535, "F": 1}
TOO_LARGE = f"has more than {MAX_PIXELS:,} pixels, which is the limit. Shrink it."


def _open_heif(file: IO[bytes], name: str | bytes) -> ImageFile.ImageFile:
    from pillow_heif import HeifImageFile  # which is loaded only for those who have such files

    return HeifImageFile(file, name)


Image.register_open("HEIF", _open_heif, lambda start: start[4:8] == b"ftyp" and b"avi" not in start)


def open_picture(picture: Picture, enough: int | None = None) -> Image.Image:
    """Upright, with transparent parts on white. A large JPEG is decoded at a half, a quarter or an
    eighth of its size, if that leaves `enough` pixels on each side."""
    is_path = isinstance(picture, str | os.PathLike)
    name = str(picture) if is_path else "The file" if hasattr(picture, "read") else "The picture"
    try:
        if isinstance(picture, Image.Image):
            return _as_seen(picture)
        if hasattr(picture, "__array__"):
            return _as_seen(_from_array(np.asarray(picture)))
        if not is_path and not hasattr(picture, "read"):
            raise UserError(
                f"Give a path, a file, an image or an array, not {type(picture).__name__}."
            )
        with Image.open(picture, formats=FORMATS) as image:
            if enough and image.width * image.height <= MAX_PIXELS:
                image.draft(None, (enough, enough))
            return _as_seen(image)
    except Image.DecompressionBombError:
        raise UserError(f"{name} {TOO_LARGE}") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"{name} is not a picture in {', '.join(FORMATS)} format.") from None
    except (OSError, EOFError, RuntimeError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"{name} cannot be read: {cause}.") from error


def picture_format(file: BinaryIO) -> str:
    """One of FORMATS, from the header alone."""
    try:
        with Image.open(file, formats=FORMATS) as image:
            return image.format if image.format in FORMATS else "JPEG"  # a camera's MPO is one
    except OSError, ValueError, Image.DecompressionBombError:
        raise UserError(f"this is not a picture in {', '.join(FORMATS)} format.") from None


def picture_area(path: Path) -> int:
    """From the file's header alone; 0 if that cannot be read."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            return image.width * image.height
    except OSError, ValueError, Image.DecompressionBombError:
        return 0


def resized(image: Image.Image, width: int, height: int) -> UInt8[np.ndarray, "H W 3"]:
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[-1] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or array.shape[2:] in [(3,), (4,)]):
        raise ValueError(f"its shape is {array.shape}, not (H, W), (H, W, 3) or (H, W, 4)")
    white = 65535 if array.dtype == np.uint16 else 255 if array.dtype.kind in "iu" else 1
    return Image.fromarray(array if array.dtype == np.uint8 else _to_bytes(array, white))


def _to_bytes(values: np.ndarray, white: int) -> UInt8[np.ndarray, "..."]:
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its {values.dtype} values must lie between 0 and {white}")
    return np.rint(values * np.float32(255 / white)).astype(np.uint8)


def _as_seen(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    image = ImageOps.exif_transpose(image)
    profile = image.info.get("icc_profile")
    if white := WHITE.get(image.mode.partition(";")[0]):
        image = Image.fromarray(_to_bytes(np.asarray(image), white))
    opacity = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGBA").convert("RGB")
    if profile and (transform := _to_srgb(profile, image.mode)):
        image = transform.apply(image)
    image = image.convert("RGB")
    if opacity:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), opacity)
    image.info = {}  # all of it has been applied
    return image


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a broken profile, which viewers ignore too."""
    try:
        return ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # threads share the transform
        )
    except ImageCms.PyCMSError:
        return None
