"""Checking an array, and bringing it to uint8 images or float32 vectors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfmcgan.data import cache, limits, sizes
from tfmcgan.data.blocks import IN_MEMORY_BYTES, blocks, write_blocks
from tfmcgan.data.dataset import Data
from tfmcgan.data.sizes import Size
from tfmcgan.errors import UserError

# Resampling overshoots black and white a little.
_OVERSHOOT = 0.02
# Floats that stop between 1 and this are standardised, or on a scale of their own, and not dark 0..255.
_DIMMEST_WHITE = 20
_FEWEST_FLOAT32_LEVELS = 16


def check_numbers(dtype: np.dtype, name: str) -> None:
    if dtype.hasobject:
        raise UserError(f"{name} is an object array, which is never unpickled; save numbers of one shape")
    if dtype.kind not in "biuf":
        raise UserError(f"{name} holds {dtype}, not real numbers")


def check_layout(array: np.ndarray, name: str) -> None:
    check_numbers(array.dtype, name)
    if not array.size:
        raise UserError(f"{name} is empty: its shape is {array.shape}")
    if array.ndim not in (2, 3, 4):
        raise UserError(f"{name} has shape {array.shape}; give vectors [n,d], or images [n,h,w] or [n,h,w,c]")


def channels_last(array: np.ndarray, name: str) -> np.ndarray:
    """A view of images as `[n, h, w, c]`."""
    if array.ndim == 3:
        return array[..., None]
    if array.shape[3] <= 4:
        return array
    if array.shape[1] in (1, 3):
        return array.transpose(0, 2, 3, 1)
    raise UserError(f"{name} has shape {array.shape}; images [n,h,w,c] have 1 to 4 channels")


def _extremes(array: np.ndarray, name: str, axis: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value, having made sure that all are finite."""
    low, high, seen = np.array(np.inf), np.array(-np.inf), 0
    for block in blocks(array):
        low, high = np.minimum(low, block.min(axis)), np.maximum(high, block.max(axis))
        if not np.isfinite([low, high]).all():
            place = np.unravel_index(np.isfinite(block).argmin(), block.shape)
            fault = "NaN" if np.isnan(block[place]) else "an infinite value"
            raise UserError(f"{name} holds {fault}, first in example {seen + place[0]} (counting from 0)")
        seen += len(block)
    return low, high


def check_vectors(array: np.ndarray, name: str) -> None:
    """Refuse columns that float32 would ruin."""
    low, high = _extremes(array, name, axis=0)
    largest, spread = np.maximum(-low, high), high - low
    if largest.max() > np.finfo(np.float32).max:
        raise UserError(f"column {largest.argmax()} of {name} is too large for float32; rescale it")
    if np.can_cast(array.dtype, np.float32):
        return
    varies = spread > 1e-13 * largest
    flattened = varies & (spread < _FEWEST_FLOAT32_LEVELS * np.spacing(largest.astype(np.float32)))
    if flattened.any():
        column = flattened.argmax()
        raise UserError(
            f"column {column} of {name} varies by {spread[column]:.3g} around {high[column]:.3g}, "
            "which float32 cannot hold; subtract its mean, and rescale it if tiny"
        )


def black_and_white(images: np.ndarray, name: str) -> tuple[int, int]:
    """The values that stand for black and white, judged from the whole array."""
    if images.dtype == np.uint8 and any(block.max() > 1 for block in blocks(images)):
        return 0, 255
    low, high = _extremes(images, name, axis=None)
    scales = [(0, 1), (-1, 1)]
    if images.dtype.kind != "f" or high >= _DIMMEST_WHITE:
        scales.append((0, 255))
    if images.dtype.name == "uint16":
        scales.append((0, 65535))
    for black, white in scales:
        slack = _OVERSHOOT * white if images.dtype.kind == "f" else 0
        if black - slack <= low and high <= white + slack:
            return black, white
    raise UserError(f"the images in {name} span {low:.4g}..{high:.4g}; scale them to 0..1, -1..1 or 0..255")


def unit_pixels(images: np.ndarray, black: int, white: int) -> np.ndarray:
    """Float32 in 0..1, grey or RGB, with white behind what is transparent."""
    pixels = ((images.astype(np.float32) - black) / (white - black)).clip(0, 1)
    if pixels.shape[-1] in (2, 4):
        return 1 - (1 - pixels[..., :-1]) * pixels[..., -1:]
    return pixels


@dataclass(frozen=True)
class Conversion:
    """How a checked array becomes `Data.values`. `scale` is None for vectors."""

    array: np.ndarray
    name: str
    shape: tuple[int, ...]
    scale: tuple[int, int] | None = None
    notes: tuple[str, ...] = ()

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.scale else np.float32)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def _keeps_values(self) -> bool:
        same = self.array.dtype == self.dtype and self.array.shape[-1] == self.shape[-1]
        return same and self.scale in (None, (0, 255))

    @property
    def is_needed(self) -> bool:
        return not (self._keeps_values and self.array.shape == self.shape and self.array.flags.c_contiguous)

    def _blocks(self) -> Iterator[np.ndarray]:
        for block in blocks(self.array):
            if self.scale and not self._keeps_values:
                block = np.rint(unit_pixels(block, *self.scale) * 255)
            block = block.astype(self.dtype, copy=False)
            if block.shape[1:] == self.shape[1:]:
                yield block
            else:
                yield from (sizes.fit_array(image, (self.shape[1], self.shape[2]))[None] for image in block)

    def write(self, path: Path) -> np.ndarray:
        limits.check_room(path.parent, self.name, self.nbytes)
        return write_blocks(path, self._blocks())

    def data(self) -> Data:
        """Convert in memory, or through a temporary file if the result is large."""
        if not self.is_needed:
            values = self.array
        elif self.nbytes <= IN_MEMORY_BYTES:
            values, filled = np.empty(self.shape, self.dtype), 0
            for block in self._blocks():
                values[filled : filled + len(block)] = block
                filled += len(block)
        else:
            with cache.scratch() as folder:
                values = self.write(folder / "values.npy")
        return Data(values, notes=self.notes)


def plan(array: np.ndarray, name: str, size: Size | None) -> Conversion:
    """Check every value of `array`, and work out what it holds."""
    check_layout(array, name)
    count = len(array)
    if array.ndim == 2:
        if size:
            raise UserError(f"--image_size is for images, and {name} holds vectors of shape {array.shape}")
        check_vectors(array, name)
        return Conversion(array, name, array.shape)
    if array.ndim == 3 and array.shape[2] in (3, 4) and min(array.shape[:2]) >= 16:
        raise UserError(f"{name} has shape {array.shape}, like one colour image; give images as [n,h,w,c]")
    images = channels_last(array, name)
    own_size, channels = images.shape[1:3], images.shape[3]
    size = size or sizes.check_size(own_size)
    black, white = black_and_white(images, name)
    notes = sizes.resize_notes(count * (size != own_size), count, size, by_default=False)
    if array.ndim == 4 and images.shape != array.shape:
        notes.append("the array was read as [n,c,h,w]")
    if images.dtype != np.uint8 or white != 255:
        notes.append(f"{black} was read as black and {white} as white")
    if channels in (2, 4):
        notes.append("the last channel was read as opacity, over white")
    return Conversion(images, name, (count, *size, 1 if channels < 3 else 3), (black, white), tuple(notes))
