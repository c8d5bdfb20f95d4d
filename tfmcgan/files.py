"""Writes that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfmcgan.errors import UserError

PARTIAL_PREFIX = ".partial-"


def user_path(path: str | os.PathLike) -> Path:
    """`~` expanded. `Path.expanduser` would raise on a name such as `~draft.npy`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` if the block succeeds."""
    path = Path(path)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        yield draft
        for written in [draft, *draft.rglob("*")]:
            if written.is_file():
                with written.open("r+b") as file:
                    os.fsync(file.fileno())
        draft.replace(path)


def check_output(path: str | Path, *suffixes: str) -> Path:
    """Refuse an output file that could not be written, before the long work starts."""
    path = user_path(path)
    if path.suffix.lower() not in suffixes:
        raise UserError(f"{path} must end in {' or '.join(suffixes)}")
    if path.is_dir():
        raise UserError(f"cannot write {path}: it is a folder")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UserError(f"cannot write {path}: {path.parent}: {error.strerror}") from error
    return path
