"""Decoded arrays on disk, so that a source is decoded once.

Each source has a slot, `<hash of its identity>/<hash of its state>/*.npy`, which holds only its latest state.
"""

import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from tfmcgan.errors import DAMAGED_ARRAY, UserError
from tfmcgan.files import atomic

FORMAT_VERSION = 1
"""Raise this whenever the layout, or the pixels that a file decodes to, change."""
MOST_BYTES = 20 * 10**9
MOST_IDLE_DAYS = 30

Entry = dict[str, np.ndarray]


def _root() -> Path:
    root = platformdirs.user_cache_path("tfmcgan") / "data"
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError as error:
        raise UserError(f"cannot write the cache {root}: {error.strerror}; set XDG_CACHE_HOME") from error
    return root


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _lock(slot: Path, timeout: float = -1) -> FileLock:
    # Lock files cannot be deleted safely, so slots share a fixed set of them.
    return FileLock(slot.with_name(f"{slot.name[:2]}.lock"), timeout)


def file_state(status: os.stat_result) -> tuple[int, int, int]:
    """What differs once a file is changed. `cp -p` and `rsync` can restore mtime, but not ctime."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read(folder: Path) -> Entry:
    names = np.load(folder / "contents.npy")
    return {str(name): np.load(folder / f"{name}.npy", mmap_mode="r") for name in names}


def _evict(root: Path) -> None:
    """Drop the least recently used slots. A process that has one mapped can still read it."""
    slots = []
    for slot in root.iterdir():
        # Another process may be removing or filling the slot meanwhile.
        with suppress(OSError):
            if re.fullmatch("[0-9a-f]{32}", slot.name):
                size = sum(file.stat().st_size for file in slot.rglob("*.npy"))
                slots.append((slot.stat().st_mtime, size, slot))
    kept = 0
    for used, size, slot in sorted(slots, reverse=True):
        idle_days = (time.time() - used) / (24 * 3600)
        # Today's sources stay whatever their size, or two large ones would keep evicting each other.
        if idle_days < 1 or (idle_days < MOST_IDLE_DAYS and kept + size <= MOST_BYTES):
            kept += size
            continue
        with suppress(TimeoutError), _lock(slot, timeout=0):
            shutil.rmtree(slot, ignore_errors=True)


def cached(identity: object, state: object, fill: Callable[[Path], object]) -> Entry:
    """The .npy files that `fill` writes into a folder, memory-mapped. It runs only if `state` is new."""
    slot = _root() / _digest(identity)
    folder = slot / _digest((FORMAT_VERSION, state))
    with _lock(slot):
        # A missing or damaged entry is made again.
        with suppress(OSError, *DAMAGED_ARRAY):
            os.utime(slot)
            return _read(folder)
        shutil.rmtree(slot, ignore_errors=True)
        slot.mkdir(exist_ok=True)
        with atomic(folder) as draft:
            draft.mkdir()
            fill(draft)
            np.save(draft / "contents.npy", [file.stem for file in draft.iterdir()])
        entry = _read(folder)
    _evict(slot.parent)
    return entry


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder for a source that cannot be recognised again. Files mapped from it outlive it."""
    slot = _root() / _digest(os.urandom(16))
    slot.mkdir()
    try:
        # Named and locked like any slot, so that one left by a killed process is evicted in time.
        with _lock(slot):
            yield slot
    finally:
        shutil.rmtree(slot, ignore_errors=True)
        _evict(slot.parent)
