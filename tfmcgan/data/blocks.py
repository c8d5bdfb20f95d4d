"""Reading and writing arrays that may be larger than memory."""

import math
import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

BLOCK_ELEMENTS = 1 << 20
IN_MEMORY_BYTES = 256 << 20


def release(array: np.ndarray) -> None:
    """Hand a large mapped file's pages back to the system, or they would pile up in this process."""
    # A copy-on-write map would lose its owner's edits.
    if not isinstance(array, np.memmap) or array.mode == "c" or array.nbytes <= IN_MEMORY_BYTES:
        return
    owner = array.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)


def rows_per_block(shape: tuple[int, ...]) -> int:
    return max(1, BLOCK_ELEMENTS // max(1, math.prod(shape)))


def blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rows in order, a few megabytes at a time."""
    rows = rows_per_block(array.shape[1:])
    for start in range(0, len(array), rows):
        yield np.asarray(array[start : start + rows])
        release(array)


def write_blocks(path: Path, pieces: Iterable[np.ndarray]) -> np.ndarray:
    """Join one or more blocks into a .npy file without holding them, and return it memory-mapped."""
    count = 0
    with path.open("wb") as file:

        def write_header(block: np.ndarray) -> None:
            # NumPy pads the header so that the first axis can grow in place.
            shape, descr = (count, *block.shape[1:]), npy.dtype_to_descr(block.dtype)
            npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})

        for block in pieces:
            if not file.tell():
                write_header(block)
            file.write(np.ascontiguousarray(block).data)
            count += len(block)
        file.seek(0)
        write_header(block)
    return np.load(path, mmap_mode="r")
