"""One picture file, as a viewer shows it."""

import io
import struct
from contextlib import suppress
from functools import lru_cache
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageCms, TiffImagePlugin

from tfmcgan.data import limits
from tfmcgan.data.sizes import Size, fit

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".ppm")
# Pillow goes by the contents, and some of its other readers start programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
# Applied after shrinking. ImageOps.exif_transpose would turn the whole photograph, and rewrite its EXIF.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)


class TooManyPixels(Exception):
    """Raised from the header, before any memory is spent."""


def _open(file: IO[bytes]) -> Image.Image:
    # Pillow's own limit is higher than ours.
    with suppress(Image.DecompressionBombError):
        image = Image.open(file, formats=_FORMATS)
        if image.width * image.height <= limits.PICTURE_PIXELS:
            return image
    raise TooManyPixels


def _orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF itself, and viewers ignore EXIF that they cannot parse.
    if image.info and image.format != "TIFF":
        with suppress(SyntaxError, ValueError, struct.error):
            # The PNG reader's override would decode the pixels.
            return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    return 1


def _shown_size(stored: tuple[int, int], orientation: int) -> Size:
    return stored if orientation in _SIDEWAYS else stored[::-1]


def read_size(file: IO[bytes]) -> Size:
    """The upright size, from the header alone."""
    image = _open(file)
    return _shown_size(image.size, _orientation(image))


def _eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow's `convert` would clip."""
    levels = np.asarray(image)
    tags: dict = dict(image.tag_v2) if isinstance(image, TiffImagePlugin.TiffImageFile) else {}
    white = 1 if image.mode == "F" else 4095 if tags.get(TiffImagePlugin.BITSPERSAMPLE) == (12,) else 65535
    if not (levels.min() >= 0 and levels.max() <= white * 1.001):
        raise ValueError(f"its values span {levels.min():g}..{levels.max():g}, not 0..{white}")
    grey = np.rint(levels * np.float32(255 / white)).astype(np.uint8)
    if tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0:
        grey = 255 - grey
    if "transparency" in image.info:
        grey[levels == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _opaque(image: Image.Image) -> Image.Image:
    """Bring every mode to L, RGB or CMYK, with white behind what is transparent."""
    if image.mode[0] in "IF":
        return _eight_bits(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        page = Image.new("RGB", image.size, "white")
        page.paste(image, mask=image)
        return page
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    # Viewers ignore a profile that is damaged, or made for another mode.
    with suppress(ImageCms.PyCMSError, OSError):
        source, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        # Threads share the transform, so it must not keep state.
        return ImageCms.buildTransform(source, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    return None


def _pixels(image: Image.Image, profile: bytes | None) -> np.ndarray:
    if image.mode == "L":
        return np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, image.width, 1)
    pixels = np.asarray(image.convert("RGB"))
    if image.mode == "RGB" and (pixels == pixels[..., :1]).all():
        return pixels[..., :1]
    transform = _to_srgb(profile, image.mode) if profile else None
    return np.asarray(transform.apply(image)) if transform else pixels


def decode(file: IO[bytes], size: Size) -> tuple[np.ndarray, Size]:
    """Return uint8 `[*size, 3]`, or `[*size, 1]` if nothing has colour, and the picture's own size."""
    image = _open(file)
    header_size = image.size
    if image.format in ("JPEG", "MPO"):
        # JPEG can skip most of its work when only a small version is wanted.
        image.draft(None, (2 * max(size), 2 * max(size)))
    image.load()
    orientation, profile = _orientation(image), image.info.get("icc_profile")
    image = fit(_opaque(image), size[::-1] if orientation in _SIDEWAYS else size)
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
    return _pixels(image, profile), _shown_size(header_size, orientation)
