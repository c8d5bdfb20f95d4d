"""Writes that appear whole or not at all."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from tfmcgan.errors import DiskFullError, UserError

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
_PARTIAL_PREFIX = ".partial-"
_LOCK = ".tfmcgan-lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def user_path(path: str | os.PathLike) -> Path:
    """`~` expanded. `Path.expanduser` would raise on a name such as `~draft.npy`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def sweep(folder: Path) -> None:
    """Remove the drafts that killed writers left in `folder`. A living writer holds its draft's lock."""
    for lock in folder.glob(f"{_PARTIAL_PREFIX}*/{_LOCK}"):
        with suppress(OSError):
            # Until there is a draft beside it, its writer may be about to take the lock.
            if len(list(lock.parent.iterdir())) > 1:
                with filelock.FileLock(lock, blocking=False):
                    shutil.rmtree(lock.parent)


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` if the block succeeds."""
    path = Path(path)
    sweep(path.parent)
    try:
        with (
            tempfile.TemporaryDirectory(prefix=_PARTIAL_PREFIX, dir=path.parent) as scratch,
            filelock.FileLock(Path(scratch) / _LOCK),
        ):
            draft = Path(scratch) / path.name
            yield draft
            for written in [draft, *draft.rglob("*")]:
                if written.is_file():
                    with written.open("r+b") as file:
                        os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        # NumPy reports a short write with no error number.
        if error.errno in _NO_ROOM or re.fullmatch(r"\d+ requested and \d+ written", str(error)):
            raise DiskFullError(f"cannot write {path}: {os.strerror(error.errno or errno.ENOSPC)}") from error
        raise


def check_writable(path: Path) -> None:
    """Refuse a folder that could not be made, or written in."""
    nearest = next(above for above in [path, *path.absolute().parents] if above.exists())
    if not nearest.is_dir():
        raise UserError(f"cannot write to {path}: {nearest} is a file")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise UserError(f"cannot write to {path}: {nearest}: {error.strerror}") from error


def check_apart(out: Path, source: str | None, name: str = "the data") -> None:
    """Refuse an output that would replace an input, or join a folder of them."""
    if not source or source == "mnist":
        return
    path = user_path(source)
    if out.exists() and path.exists() and out.samefile(path):
        raise UserError(f"--out {out} would overwrite {name}")
    if out.suffix.lower() != ".npy" and out.resolve().is_relative_to(path.resolve()):
        raise UserError(f"--out {out} would become one of the pictures in {source}; write it elsewhere")


def save_figure(figure: Any, path: str | Path) -> None:
    """Write a Matplotlib figure in the format that its suffix names."""
    with atomic(check_output(path, *FIGURE_SUFFIXES)) as draft:
        figure.savefig(draft, dpi=120)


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
