"""Choosing one size for images, and bringing them to it."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from tfmcgan.data import limits
from tfmcgan.errors import UserError

Size = tuple[int, int]
"""Height, then width."""

DEFAULT_SIDE = 64
MOST_UNSHRUNK_PIXELS = 128 * 128
SURVEYED_IMAGES = 1000


def describe(size: Sequence[int]) -> str:
    return f"{size[0]}x{size[1]}"


def check_size(size: int | Sequence[int]) -> Size:
    sides = np.asarray(size)
    if sides.dtype.kind not in "iu" or sides.shape not in [(), (2,)] or sides.min() < 1:
        raise UserError(f"image_size is a side or (height, width), in whole pixels, not {size!r}")
    height, width = np.broadcast_to(sides, 2).tolist()
    if height * width > limits.TRAINING_PIXELS:
        raise UserError(
            f"cannot train on {height}x{width} images: the limit is {limits.TRAINING_PIXELS:,} pixels; "
            "give a smaller --image_size"
        )
    return height, width


def default_size(sizes: Sequence[Size]) -> Size:
    """The size that most images have, shrunk if large, or else a square that few must be enlarged to."""
    (height, width), count = Counter(sizes).most_common(1)[0]
    if 2 * count <= len(sizes):
        side = min(DEFAULT_SIDE, statistics.median_low(map(min, sizes)))
        return side, side
    if height * width <= MOST_UNSHRUNK_PIXELS:
        return height, width
    shrink = DEFAULT_SIDE / math.sqrt(height * width)
    return max(1, round(height * shrink)), max(1, round(width * shrink))


def resize_notes(resized: int, count: int, size: Size, by_default: bool) -> list[str]:
    hint = " by default; --image_size changes that" if by_default else ""
    note = f"{resized:,} of {count:,} images were resized and cropped to {describe(size)}{hint}"
    return [note] if resized else []


def fit(image: Image.Image, size: Size) -> Image.Image:
    """Scale to cover `size` without distortion, and keep the middle."""
    return image if image.size == size[::-1] else ImageOps.fit(image, size[::-1], Image.Resampling.LANCZOS)


def fit_array(image: np.ndarray, size: Size) -> np.ndarray:
    """`fit` for `[height, width, channels]` in any units. The type and the range are kept."""
    if image.shape[:2] == size:
        return image
    planes = np.moveaxis(image if image.dtype == np.uint8 else image.astype(np.float32), -1, 0)
    fitted = np.stack([np.asarray(fit(Image.fromarray(plane), size)) for plane in planes], -1)
    if image.dtype == np.uint8:
        return fitted
    fitted = fitted.clip(planes.min(), planes.max())
    return (fitted if image.dtype.kind == "f" else np.rint(fitted)).astype(image.dtype)
