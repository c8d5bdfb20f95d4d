"""Finding the pictures in a folder or a zip."""

import io
import os
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tfmcgan.data import limits
from tfmcgan.data.cache import file_state
from tfmcgan.data.decoding import SUFFIXES
from tfmcgan.errors import UserError, first_line

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_UTF8_FLAG = 0x800
_SMALL_MEMBER_BYTES = 32 << 20
_READ_AHEAD_BYTES = 64 << 10

Name = tuple[str, ...]
"""A file's folders below the source, then its own name."""


@dataclass(frozen=True)
class Listing:
    """Pictures in file-name order. `open(handle)` reads one, and `state` changes when any of them does."""

    source: Path
    names: list[Name]
    handles: list[Any]
    open: Callable[[Any], IO[bytes]]
    state: object
    notes: list[str]

    def read_ahead(self, indices: Iterable[int]) -> None:
        """Start fetching files from the disk. Waiting for small ones in turn takes longer than decoding."""
        for handle in (self.handles[index] for index in indices):
            if isinstance(handle, str) and hasattr(os, "posix_fadvise"):
                # A file that cannot be opened is reported when its turn comes.
                with suppress(OSError), io.FileIO(handle) as file:
                    os.posix_fadvise(file.fileno(), 0, _READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)

    def path(self, index: int) -> str:
        return str(Path(self.source, *self.names[index]))


def _is_clutter(part: str) -> bool:
    return part.startswith(".") or part.lower() in _CLUTTER


def _composed(part: str) -> str:
    # macOS stores é as e and an accent, which would sort and label differently.
    return unicodedata.normalize("NFC", part)


def _walk(folder: str, above: Name, visited: frozenset[str]) -> Iterator[tuple[Name, str]]:
    real = os.path.realpath(folder)
    if real in visited:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_clutter(entry.name):
                continue
            name = (*above, _composed(entry.name))
            if entry.is_dir():
                yield from _walk(entry.path, name, visited | {real})
            elif entry.is_file() or entry.is_symlink():
                yield name, entry.path


def _members(archive: zipfile.ZipFile) -> Iterator[tuple[Name, zipfile.ZipInfo]]:
    for member in archive.infolist():
        text = member.filename
        if not member.flag_bits & _UTF8_FLAG:
            # macOS writes UTF-8 names without setting the flag.
            with suppress(UnicodeError):
                text = text.encode("cp437").decode()
        name = tuple(part for part in _composed(text).replace("\\", "/").split("/") if part.strip("."))
        if name and not member.is_dir() and not any(map(_is_clutter, name)):
            yield name, member


def _select(source: Path, files: Iterator[tuple[Name, Any]]) -> tuple[list[Name], list[Any], list[str]]:
    pictures, others = [], []
    for name, handle in files:
        if name[-1].lower().endswith(SUFFIXES):
            pictures.append((name, handle))
        elif not name[-1].lower().startswith(("readme", "licen")):
            others.append(name)
        if len(pictures) + len(others) > limits.PICTURE_FILES:
            raise UserError(f"{source} holds more than the limit of {limits.PICTURE_FILES:,} files")
    example = f", such as {'/'.join(min(others))!r}" if others else ""
    if not pictures:
        only = f", only other files{example}" if others else ""
        raise UserError(f"{source} holds no PNG, JPEG, WebP, BMP or TIFF pictures{only}")
    pictures.sort(key=lambda picture: picture[0])
    notes = [f"files of other kinds were passed over: {len(others):,}{example}"] if others else []
    return [name for name, _ in pictures], [handle for _, handle in pictures], notes


def _open_file(path: str) -> IO[bytes]:
    return open(path, "rb")  # noqa: PTH123 (a Path for each of a million files costs seconds)


def _list_folder(folder: Path) -> Listing:
    try:
        names, paths, notes = _select(folder, _walk(str(folder), (), frozenset()))
        state = names, list(map(file_state, map(os.stat, paths)))
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from error
    return Listing(folder, names, paths, _open_file, state, notes)


def open_archive(path: Path) -> zipfile.ZipFile:
    """Open a .zip or an .npz, if it is within the limit."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise UserError(f"{path} is damaged or incomplete: {first_line(error)}") from error
    try:
        limits.check_unpacked(str(path), sum(member.file_size for member in archive.infolist()))
    except UserError:
        archive.close()
        raise
    return archive


def _list_archive(path: Path, archive: zipfile.ZipFile) -> Listing:
    names, members, notes = _select(path, _members(archive))
    for member in members:
        if member.flag_bits & 1:
            raise UserError(f"{path} needs a password; unpack it and give the folder")
        if member.file_size > limits.PICTURE_BYTES:
            raise UserError(
                f"{member.filename} in {path} unpacks to {limits.in_units(member.file_size)}; "
                f"the limit for one picture is {limits.in_units(limits.PICTURE_BYTES)}"
            )

    def open_member(member: zipfile.ZipInfo) -> IO[bytes]:
        # Reading it whole is faster, and checks the CRC.
        small = member.file_size <= _SMALL_MEMBER_BYTES
        return io.BytesIO(archive.read(member)) if small else archive.open(member)

    return Listing(path, names, members, open_member, file_state(path.stat()), notes)


@contextmanager
def list_pictures(path: Path) -> Iterator[Listing]:
    """List a folder, a zip or a single picture."""
    if path.is_dir():
        yield _list_folder(path)
    elif path.suffix.lower() == ".zip":
        with open_archive(path) as archive:
            yield _list_archive(path, archive)
    else:
        yield Listing(path, [()], [str(path)], _open_file, None, [])
