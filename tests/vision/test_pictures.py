import io

import numpy as np
import pytest
from PIL import Image, ImageCms

from universal_vqa.errors import UserError
from universal_vqa.vision.pictures import open_picture

BLOCKS = np.uint8([[[200, 30, 40], [20, 180, 60], [255] * 3], [[10, 20, 220], [90] * 3, [0] * 3]])
SEEN = BLOCKS.repeat(16, 0).repeat(16, 1)
GREY = SEEN[..., 0]


def reopened(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return np.asarray(open_picture(file)).astype(int)


@pytest.mark.parametrize(
    ("mode", "form"),
    [
        ("RGB", "PNG"),
        ("RGBA", "WEBP"),
        ("P", "GIF"),
        ("P", "PNG"),
        ("CMYK", "JPEG"),
        ("RGB", "BMP"),
    ],
)
def test_every_colour_mode_looks_the_same(mode, form):
    image = Image.fromarray(SEEN).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert abs(reopened(image, form, lossless=True, quality=100) - SEEN).max() <= 2


@pytest.mark.parametrize(
    ("values", "form"),
    [
        (GREY, "PNG"),
        (GREY.astype("<u2") * 257, "PNG"),
        ((GREY.astype("u2") * 257).astype(">u2"), "TIFF"),
        (GREY / np.float32(255), "TIFF"),
    ],
)
def test_greyscale_of_any_depth_keeps_its_tones(values, form):
    assert (reopened(Image.fromarray(values), form) == GREY[..., None]).all()


def test_transparent_parts_are_white():
    hidden = np.dstack([SEEN, np.full_like(GREY, 255)])
    hidden[:16, 32:] = (0, 0, 0, 0)
    assert (reopened(Image.fromarray(hidden), "PNG") == SEEN).all()
    assert (reopened(Image.new("P", (4, 4), 3), "GIF", transparency=3) == 255).all()
    assert (reopened(Image.new("LA", (4, 4), (0, 51)), "PNG") == 204).all()


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_rotated_photograph_is_upright(orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(np.rot90(SEEN, turns))
    assert abs(reopened(stored, "JPEG", exif=exif, quality=100, subsampling=0) - SEEN).max() <= 2


def test_a_colour_profile_is_applied_unless_it_is_broken():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    stored = Image.fromarray(SEEN[..., ::-1])
    assert abs(reopened(stored, "PNG", icc_profile=swapped) - SEEN).max() <= 1
    assert (reopened(Image.fromarray(SEEN), "PNG", icc_profile=b"nonsense") == SEEN).all()


@pytest.mark.parametrize("array", [SEEN, SEEN / 255, SEEN.astype(int), SEEN.astype("u2") * 257])
def test_arrays_of_any_type(array):
    assert (np.asarray(open_picture(array)) == SEEN).all()


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (SEEN.transpose(2, 0, 1), r"shape is \(3, 32, 48\)"),
        (SEEN * 1.0, "between 0 and 1"),
        (SEEN * np.nan, "between 0 and 1"),
        (None, "not NoneType"),
    ],
)
def test_what_is_ambiguous_or_no_picture_is_refused(picture, message):
    with pytest.raises(UserError, match=message):
        open_picture(picture)


@pytest.mark.parametrize("side", [9000, 14000])
def test_an_oversized_picture_is_refused_unread(tmp_path, side):
    Image.new("1", (side, side)).save(path := tmp_path / "huge.png", compress_level=1)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(UserError, match=r"huge\.png has more than 80,000,000 pixels"):
        open_picture(path)


@pytest.mark.parametrize(("enough", "side"), [(None, 64), (40, 64), (20, 32), (16, 16)])
def test_a_large_jpeg_is_decoded_no_smaller_than_is_enough(enough, side):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6  # lying on its side
    Image.new("RGB", (2 * 64, 64), "red").save(file, "JPEG", exif=exif)
    assert open_picture(file, enough).size == (side, 2 * side)
