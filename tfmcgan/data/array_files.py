"""`.npy` and `.npz` files as `Data`. Nothing in them is ever unpickled."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from tfmcgan.data import arrays, blocks, cache, limits
from tfmcgan.data.dataset import Data
from tfmcgan.data.labels import HELD_OUT_NAMES, TRAINING_NAMES, labelled, words
from tfmcgan.data.listing import open_archive
from tfmcgan.data.sizes import Size
from tfmcgan.errors import DAMAGED_ARRAY, UserError, first_line

SUFFIXES = (".npy", ".npz")
_DATA_WORDS = {"x", "image", "images", "imgs", "data"}
_LABEL_WORDS = {"y", "label", "labels", "target", "targets", "class", "classes"}


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"cannot read {name}: {error.strerror}") from error
    except DAMAGED_ARRAY as error:
        raise UserError(f"{name} is damaged, or not a NumPy array: {first_line(error)}") from error


@dataclass(frozen=True)
class StoredArray:
    """A .npy file, or a member of an .npz, of which only the header has been read."""

    path: Path
    member: str | None
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def key(self) -> str:
        return (self.member or "").removesuffix(".npy")

    @property
    def name(self) -> str:
        return f"{self.key} in {self.path}" if self.member else str(self.path)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_large(self) -> bool:
        return self.nbytes > blocks.IN_MEMORY_BYTES

    def _unpack(self, folder: Path) -> None:
        limits.check_room(folder, self.name, self.nbytes)
        with _opened(self.path, self.member) as packed, (folder / "array.npy").open("wb") as file:
            shutil.copyfileobj(packed, file)

    def read(self) -> np.ndarray:
        """The array: in memory if it is small, and otherwise mapped from disk."""
        with _reading(self.name):
            if not self.is_large:
                with _opened(self.path, self.member) as file:
                    return npy.read_array(file, allow_pickle=False)
            if self.member is None:
                return np.load(self.path, mmap_mode="r")
            identity = "member", str(self.path.resolve()), self.member
            return cache.cached(identity, cache.file_state(self.path.stat()), self._unpack)["array"]

    def read_numbers(self) -> np.ndarray:
        arrays.check_numbers(self.dtype, self.name)
        return self.read()


@contextmanager
def _opened(path: Path, member: str | None) -> Iterator[IO[bytes]]:
    if member is None:
        with path.open("rb") as file:
            yield file
    else:
        with open_archive(path) as archive, archive.open(member) as file:
            yield file


def _header(path: Path, member: str | None, file: IO[bytes]) -> StoredArray:
    with file:
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read(file)
    return StoredArray(path, member, shape, dtype)


def _contents(path: Path) -> list[StoredArray]:
    with _reading(str(path)):
        if path.suffix.lower() == ".npy":
            return [_header(path, None, path.open("rb"))]
        with open_archive(path) as archive:
            members = [member for member in archive.namelist() if member.endswith(".npy")]
            return [_header(path, member, archive.open(member)) for member in members]


def _named(stored: list[StoredArray], wanted: set[str] | tuple[str, ...]) -> list[StoredArray]:
    return [array for array in stored if words(array.key).intersection(wanted)]


def _without(stored: list[StoredArray], unwanted: set[str] | tuple[str, ...]) -> list[StoredArray]:
    return [array for array in stored if words(array.key).isdisjoint(unwanted)]


def _examples(path: Path, stored: list[StoredArray]) -> StoredArray:
    """Narrow the arrays down by shape and by name, and refuse to guess between those that remain."""
    if not stored:
        raise UserError(f"{path} is empty: it holds no arrays")
    left = _without(stored, _LABEL_WORDS) or stored
    left = [array for array in left if len(array.shape) >= 2] or left
    left = _named(left, TRAINING_NAMES) or _without(left, HELD_OUT_NAMES) or left
    left = _named(left, _DATA_WORDS) or left
    if len(left) > 1:
        found = ", ".join(f"{array.key} {array.shape}" for array in left[:8])
        raise UserError(f"cannot tell which array in {path} is the data: {found}; name it x_train")
    return left[0]


def find_examples(path: Path) -> StoredArray:
    return _examples(path, _contents(path))


def _labels(examples: StoredArray, others: list[StoredArray]) -> np.ndarray | None:
    """The labels among `others`: those so named, or else the only whole numbers of the right length."""
    usable = [array for array in others if len(array.shape) in (1, 2) and not array.dtype.hasobject]
    fitting = [array for array in usable if array.shape[0] == examples.shape[0]]
    whole = [array for array in fitting if len(array.shape) == 1 and array.dtype.kind in "iu"]
    unnamed = [array for array in whole if array.key.startswith("arr_")]
    found = _named(fitting, _LABEL_WORDS) or unnamed or _named(usable, _LABEL_WORDS)
    return found[0].read() if len(found) == 1 else None


def _load(stored: StoredArray, size: Size | None) -> Data:
    array = stored.read_numbers()
    if not stored.is_large:
        return arrays.plan(array, stored.name, size).data()

    def fill(folder: Path) -> None:
        conversion = arrays.plan(array, stored.name, size)
        np.save(folder / "notes.npy", conversion.notes)
        if conversion.is_needed:
            conversion.write(folder / "values.npy")

    identity = "array", str(stored.path.resolve()), stored.member, size
    entry = cache.cached(identity, cache.file_state(stored.path.stat()), fill)
    values = entry.get("values", array[..., None] if array.ndim == 3 else array)
    return Data(values, notes=tuple(entry["notes"].tolist()))


def load_array_file(path: Path, size: Size | None) -> Data:
    stored = _contents(path)
    examples = _examples(path, stored)
    data = _load(examples, size)
    others = [array for array in stored if array is not examples]
    labels, test_labels, used = _labels(examples, _without(others, HELD_OUT_NAMES)), None, 1
    for split in HELD_OUT_NAMES:
        part = _named(others, {split})
        alike = [array for array in _without(part, _LABEL_WORDS) if array.shape[1:] == examples.shape[1:]]
        if len(alike) == 1 and alike[0].shape[0]:
            data, test_labels, used = replace(data, test=_load(alike[0], size)), _labels(alike[0], part), 2
            break
    if sum(len(array.shape) >= 2 for array in _without(stored, _LABEL_WORDS)) > used:
        data = replace(data, notes=(*data.notes, f"training uses only the array {examples.key}"))
    return labelled(data, labels, test_labels)
