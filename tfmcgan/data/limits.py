"""How much one source may hold. The manual lists these."""

import shutil
from pathlib import Path

from tfmcgan.errors import UserError

PICTURE_PIXELS = 120_000_000
TRAINING_PIXELS = 1024 * 1024
PICTURE_FILES = 5_000_000
PICTURE_BYTES = 10**9
UNPACKED_BYTES = 250 * 10**9


def gigabytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB"


def check_unpacked(name: str, count: int) -> None:
    if count > UNPACKED_BYTES:
        raise UserError(f"{name} unpacks to {gigabytes(count)}; the limit is {gigabytes(UNPACKED_BYTES)}")


def check_room(folder: Path, name: str, count: int) -> None:
    """Refuse to start decoding what the cache could not hold."""
    check_unpacked(name, count)
    free = shutil.disk_usage(folder).free
    if count > free:
        raise UserError(
            f"{name} needs {gigabytes(count)} in the cache, whose disk has {gigabytes(free)} free; "
            "set XDG_CACHE_HOME to a folder on a larger one"
        )
