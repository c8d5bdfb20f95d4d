"""Writing samples as they come, in blocks and in any order, to .npy, .png or .gif."""

import math
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfmcgan import pictures
from tfmcgan.data.limits import in_units
from tfmcgan.errors import UserError
from tfmcgan.files import atomic

# Pillow warns of a larger picture when it is opened.
_PICTURE_PIXELS = 80_000_000
_PICTURE_SIDE = 65_000
_PLOTTED_POINTS = 1_000_000
_FRAMES = 1001
_FRAME_MILLISECONDS = 120
_LAST_FRAME_MILLISECONDS = 1500

Pieces = Iterable[tuple[int, np.ndarray]]
"""Blocks of samples, each with the place of its first row."""


@dataclass(frozen=True)
class SampleFile:
    """A file of `n` samples. An animation has that many at each of its `times`, one time after another."""

    path: Path
    n: int
    shape: tuple[int, ...]
    dtype: np.dtype
    columns: int
    times: range = range(1)

    @property
    def _suffix(self) -> str:
        return self.path.suffix.lower()

    def write(self, pieces: Pieces) -> None:
        """Refuse what would not fit, before asking for the first piece. The file appears only when whole."""
        is_array = self._suffix == ".npy"
        (self._check_disk if is_array else self._check_picture)()
        with atomic(self.path) as draft:
            (self._write_array if is_array else self._write_picture)(draft, pieces)

    @property
    def _sample_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def _check_disk(self) -> None:
        needed, free = self.n * self._sample_bytes, shutil.disk_usage(self.path.parent).free
        if needed > free:
            raise UserError(f"{self.path} needs {in_units(needed)}, but its disk has {in_units(free)} free")

    def _check_picture(self) -> None:
        if len(self.times) > _FRAMES:
            raise UserError(f"{len(self.times):,} frames are more than {_FRAMES:,}: skip steps with --thin")
        if len(self.shape) == 1:
            size, most, unit = self.n, _PLOTTED_POINTS, "points"
        elif len(self.shape) == 3 and self.shape[2] in (1, 3):
            sides = pictures.grid_size(self.n, self.shape, self.columns)
            if max(sides) > _PICTURE_SIDE:
                raise UserError(
                    f"{self.path} would be {max(sides):,} pixels long: lower --n, or write a .npy"
                )
            size, most, unit = math.prod(sides), _PICTURE_PIXELS, "pixels"
        else:
            raise UserError(f"states of shape {self.shape} cannot be drawn: write a .npy")
        if (size := size * len(self.times)) > most:
            raise UserError(
                f"{self.path} would hold {size:,} {unit}, more than {most:,}: lower --n, or write a .npy"
            )

    def _write_array(self, draft: Path, pieces: Pieces) -> None:
        # Plain writes: the pages of a memory map would count as this process's memory.
        with draft.open("wb") as file:
            header = {"descr": self.dtype.str, "fortran_order": False, "shape": (self.n, *self.shape)}
            np.lib.format.write_array_header_1_0(file, header)
            origin = file.tell()
            for place, block in pieces:
                file.seek(origin + place * self._sample_bytes)
                file.write(np.ascontiguousarray(block, self.dtype).data)

    def _write_picture(self, draft: Path, pieces: Pieces) -> None:
        # Only what is drawn is kept: bytes of images, and two coordinates of vectors.
        is_image = len(self.shape) == 3
        shape, dtype = (self.shape, np.uint8) if is_image else ((min(self.shape[0], 2),), np.float64)
        kept = np.empty((len(self.times) * self.n, *shape), dtype)
        for place, block in pieces:
            kept[place : place + len(block)] = pictures.as_bytes(block) if is_image else block[:, :2]
        if self._suffix == ".png":
            pictures.picture(kept, self.columns).save(draft)
            return
        states = dict(zip(self.times, kept.reshape(-1, self.n, *shape), strict=True))
        first, *rest = pictures.frames(states, self.columns, frame=np.array([kept.min(0), kept.max(0)]))
        durations = [_FRAME_MILLISECONDS] * len(rest) + [_LAST_FRAME_MILLISECONDS]
        first.save(draft, save_all=True, append_images=rest, duration=durations if rest else None, loop=0)
