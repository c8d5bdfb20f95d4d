"""A folder or a zip of pictures as `Data`."""

import math
import os
import statistics
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
from PIL import UnidentifiedImageError
from tqdm import tqdm

from tfmcgan.data import cache, decoding, limits, sizes
from tfmcgan.data.blocks import rows_per_block, write_blocks
from tfmcgan.data.dataset import Data
from tfmcgan.data.labels import HELD_OUT_NAMES, TRAINING_NAMES, first_among, labelled
from tfmcgan.data.listing import Listing, Name, list_pictures
from tfmcgan.data.sizes import Size
from tfmcgan.errors import UserError, first_line

_MOST_NAMED_FAILURES = 10
# Below this, Python's share of decoding dominates, and threads only fight over its lock.
_THREADED_PIXELS = 128 * 128
_PIXELS_IN_FLIGHT = 100_000_000

T = TypeVar("T")


class _Unreadable(UserError):
    pass


class _ColourFound(Exception):
    pass


def read_picture(listing: Listing, index: int, read: Callable[[IO[bytes]], T]) -> T:
    """Call `read` on one file, and name the file if that fails."""
    try:
        with listing.open(listing.handles[index]) as file:
            return read(file)
    except decoding.TooManyPixels:
        limit = f"{limits.PICTURE_PIXELS:,}"
        raise UserError(f"{listing.path(index)} has more than the limit of {limit} pixels") from None
    except MemoryError:
        raise
    # Damaged files make Pillow and zipfile raise errors of many types.
    except Exception as error:
        cause = (
            "not a picture, or damaged" if isinstance(error, UnidentifiedImageError) else first_line(error)
        )
        raise _Unreadable(f"cannot read {listing.path(index)!r}: {cause}") from error


def _survey(listing: Listing, indices: Sequence[int]) -> list[Size]:
    """The sizes of pictures from all over the source. Decoding will report the unreadable ones."""
    drawn = np.random.RandomState(0).permutation(len(indices))[: sizes.SURVEYED_IMAGES]
    listing.read_ahead(indices[position] for position in drawn)
    found = []
    for position in drawn:
        with suppress(_Unreadable):
            found.append(read_picture(listing, indices[position], decoding.read_size))
    return found or [read_picture(listing, indices[0], decoding.read_size)]


def _thread_count(surveyed: list[Size]) -> int:
    pixels = [math.prod(size) for size in surveyed]
    if statistics.mean(pixels) < _THREADED_PIXELS:
        return 1
    return max(1, min(os.cpu_count() or 1, _PIXELS_IN_FLIGHT // max(pixels)))


def _decoded(
    listing: Listing, indices: Sequence[int], size: Size, threads: int
) -> Generator[tuple, None, None]:
    """Yield `decoding.decode` of each picture. Damaged ones are reported together, to be fixed in one go."""
    decode = partial(decoding.decode, size=size)

    def attempt(index: int) -> tuple | _Unreadable:
        try:
            return read_picture(listing, index, decode)
        except _Unreadable as error:
            return error

    failures: dict[int, _Unreadable] = {}
    step = 64 * threads
    progress = tqdm(desc="Decoding", total=len(indices), unit=" pictures", delay=1, leave=False, disable=None)
    with progress, ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(indices), step):
            group = indices[start : start + step]
            listing.read_ahead(indices[start + step : start + 2 * step])
            for index, result in zip(group, (pool.map if threads > 1 else map)(attempt, group), strict=True):
                if isinstance(result, _Unreadable):
                    failures[index] = result
                elif not failures:
                    yield result
            progress.update(len(group))
            if len(failures) > _MOST_NAMED_FAILURES:
                break
    if failures:
        first, *others = failures
        named = ", ".join(
            repr("/".join(listing.names[index])) for index in others[: _MOST_NAMED_FAILURES - 1]
        )
        more = " and more" if len(failures) > _MOST_NAMED_FAILURES else ""
        raise UserError(f"{failures[first]}; nor {named}{more}" if others else str(failures[first]))


def _decode_into(folder: Path, listing: Listing, indices: Sequence[int], wanted: Size | None) -> None:
    surveyed = _survey(listing, indices)
    size = wanted or sizes.default_size(surveyed)
    resized = 0

    def blocks(channels: int) -> Iterator[np.ndarray]:
        nonlocal resized
        resized, shape = 0, (*size, channels)
        limits.check_room(folder, str(listing.source), len(indices) * math.prod(shape))
        with closing(_decoded(listing, indices, size, _thread_count(surveyed))) as pictures:
            for _ in range(0, len(indices) + 1, rows_per_block(shape)):
                block, count = np.empty((rows_per_block(shape), *shape), np.uint8), 0
                for pixels, own_size in islice(pictures, len(block)):
                    if pixels.shape[-1] > channels:
                        raise _ColourFound
                    block[count] = pixels
                    count += 1
                    resized += own_size != size
                yield block[:count]

    # Only the pixels tell grey from colour. A colour set nearly always shows itself at its first picture.
    try:
        write_blocks(folder / "values.npy", blocks(1))
    except _ColourFound:
        write_blocks(folder / "values.npy", blocks(3))
    np.save(folder / "notes.npy", sizes.resize_notes(resized, len(indices), size, wanted is None))


def _shared_depth(names: list[Name]) -> int:
    """How many folders hold all of the sorted `names`, as the top folder of most zips does."""
    pairs = zip(names[0][:-1], names[-1][:-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _split(names: list[Name]) -> tuple[Sequence[int], Sequence[int], list[str]]:
    """Which pictures are for training and which are held out, if the top folders say so."""
    depth = _shared_depth(names)
    tops = [name[depth] for name in names]
    found = set(tops)
    train, test = first_among(TRAINING_NAMES, found), first_among(HELD_OUT_NAMES, found)
    if not (train and test):
        return range(len(names)), [], []
    training, held_out = ([index for index, top in enumerate(tops) if top == part] for part in (train, test))
    return training, held_out, [f"training uses only {train}/, and {test}/ is held out"]


def _folder_labels(names: list[Name], depth: int) -> np.ndarray | None:
    """Each picture's folder at `depth`, if all have one."""
    if not names or min(map(len, names)) <= depth + 1:
        return None
    return np.array([os.fsencode(name[depth]) for name in names])


def load_pictures(path: Path, size: Size | None) -> Data:
    with list_pictures(path) as listing, warnings.catch_warnings():
        # Pillow warns of odd metadata and large pictures, both of which we read.
        warnings.filterwarnings("ignore", module="PIL")
        train, test, split_notes = _split(listing.names)
        fill = partial(_decode_into, listing=listing, indices=[*train, *test], wanted=size)
        entry = cache.cached(("pictures", str(path.resolve()), size), listing.state, fill)
    train_names, test_names = ([listing.names[index] for index in part] for part in (train, test))
    depth = _shared_depth(train_names)
    labels = _folder_labels(train_names, depth)
    notes = [*listing.notes, *split_notes, *entry["notes"].tolist()]
    if labels is None and len({name[:-1] for name in train_names}) > 1:
        notes.append("there are no labels, because some pictures lie outside the subfolders")
    held_out = Data(entry["values"][len(train) :]) if test else None
    data = Data(entry["values"][: len(train)], test=held_out, notes=tuple(notes))
    return labelled(data, labels, _folder_labels(test_names, depth))
