"""Reading arrays that may be larger than memory."""

import math
import mmap
from collections.abc import Iterator

import numpy as np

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


def blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rows in order, a few megabytes at a time."""
    rows = max(1, BLOCK_ELEMENTS // math.prod(array.shape[1:]))
    for start in range(0, len(array), rows):
        yield np.asarray(array[start : start + rows])
        release(array)
