"""How much one source may hold. The manual lists these."""

import shutil
from pathlib import Path

from tfmcgan.errors import UserError

PICTURE_PIXELS = 120_000_000
TRAINING_PIXELS = 1024 * 1024
PICTURE_FILES = 5_000_000
PICTURE_BYTES = 10**9
UNPACKED_BYTES = 250 * 10**9


def in_units(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.3g} MB"


def check_unpacked(name: str, count: int) -> None:
    if count > UNPACKED_BYTES:
        raise UserError(f"{name} unpacks to {in_units(count)}; the limit is {in_units(UNPACKED_BYTES)}")


def check_room(folder: Path, name: str, count: int) -> None:
    """Refuse to start decoding what the cache could not hold."""
    check_unpacked(name, count)
    free = shutil.disk_usage(folder).free
    if count > free:
        raise UserError(
            f"{name} needs {in_units(count)} in the cache, whose disk has {in_units(free)} free; "
            "set XDG_CACHE_HOME to a folder on a larger one"
        )
