"""Reading and writing arrays that may be larger than memory."""

import math
import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

BLOCK_ELEMENTS = 1 << 20
IN_MEMORY_BYTES = 256 << 20
# Touching one row can map 2 MB around it.
_ROWS_MAPPED_AT_ONCE = 64


def _large_mapping(array: np.ndarray) -> mmap.mmap | None:
    """The mapping behind a large array. Its pages must be handed back, or they pile up in this process."""
    # A copy-on-write map would lose its owner's edits.
    if not isinstance(array, np.memmap) or array.mode == "c" or array.nbytes <= IN_MEMORY_BYTES:
        return None
    owner = array.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") else None


def gather(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`array[indices]` as float32, for a contiguous array."""
    mapping = _large_mapping(array)
    if mapping is None:
        return np.array(array[indices], np.float32)
    rows = indices.ravel()
    # Asked in advance, the disk reads just these rows, and all at once.
    offset = array.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
    for row in rows.tolist():
        start = offset + row % len(array) * array.strides[0]
        mapping.madvise(
            mmap.MADV_WILLNEED, start - start % mmap.PAGESIZE, start % mmap.PAGESIZE + array.strides[0]
        )
    gathered = np.empty((len(rows), *array.shape[1:]), np.float32)
    for start in range(0, len(rows), _ROWS_MAPPED_AT_ONCE):
        part = slice(start, start + _ROWS_MAPPED_AT_ONCE)
        gathered[part] = array[rows[part]]
        mapping.madvise(mmap.MADV_DONTNEED)
    return gathered.reshape(*indices.shape, *array.shape[1:])


def rows_per_block(shape: tuple[int, ...]) -> int:
    return max(1, BLOCK_ELEMENTS // max(1, math.prod(shape)))


def blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rows in order, a few megabytes at most at a time."""
    rows, mapping = rows_per_block(array.shape[1:]), _large_mapping(array)
    if mapping is None:
        # Several passes over a smaller block stay in the processor's cache.
        rows = math.ceil(rows / 16)
    for start in range(0, len(array), rows):
        yield np.asarray(array[start : start + rows])
        if mapping is not None:
            mapping.madvise(mmap.MADV_DONTNEED)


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
