"""Reading given states for a model, such as where its chains start or which values are known."""

import os
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tfmcgan.data import array_files, arrays, decoding
from tfmcgan.data.listing import list_pictures
from tfmcgan.data.picture_files import read_picture
from tfmcgan.data.sizes import Size, describe
from tfmcgan.data.sources import existing_path
from tfmcgan.errors import UserError

# ITU-R BT.601, as Pillow converts to grey.
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


def _with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    if pixels.shape[-1] > channels:
        return (pixels @ _LUMA).clip(0, 1)
    return pixels.repeat(channels // pixels.shape[-1], axis=-1)


def _check_size(name: str, found: Sequence[int], size: Size) -> None:
    if tuple(found) != size:
        raise UserError(f"{name} is {describe(found)} (height x width), but the model needs {describe(size)}")


def _from_pictures(path: Path, size: Size, channels: int, most: int | None) -> np.ndarray:
    with list_pictures(path) as listing, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        images = np.empty((len(listing.names[:most]), *size, channels), np.float32)
        for index in range(len(images)):
            pixels, own_size = read_picture(listing, index, partial(decoding.decode, size=size))
            _check_size(listing.path(index), own_size, size)
            images[index] = _with_channels(arrays.unit_pixels(pixels, 0, 255), channels)
    return images


def _images(array: np.ndarray, name: str, size: Size, channels: int, most: int | None) -> np.ndarray:
    is_one = array.shape == (*size, channels) or (array.shape[:2] == size and array.shape[1:] != size)
    if array.ndim == 2 or (array.ndim == 3 and is_one):
        array = array[None]
    arrays.check_layout(array, name)
    images = arrays.channels_last(array, name)
    _check_size(name, images.shape[1:3], size)
    return _with_channels(arrays.unit_pixels(images[:most], *arrays.black_and_white(images, name)), channels)


def _vectors(array: np.ndarray, name: str, length: int, most: int | None) -> np.ndarray:
    if array.ndim not in (1, 2) or array.shape[-1] != length:
        raise UserError(f"{name} has shape {array.shape}, but the model needs [{length}] or [n,{length}]")
    array = array.reshape(-1, length)
    arrays.check_layout(array, name)
    # NaN may mark the values that a mask hides. A chain refuses it anywhere else.
    with np.errstate(over="ignore"):
        return np.array(array[:most], np.float32)


def read_images(path: str | os.PathLike, shape: Sequence[int], most: int | None = None) -> np.ndarray:
    """Read a picture, a folder, a zip, a .npy or an .npz as float32 `[n, *shape]`, or its first `most`.

    Images come in 0..1 with the model's channels, and are never resized. Vectors keep their units.
    """
    path, shape = existing_path(path), tuple(shape)
    is_array = path.suffix.lower() in array_files.SUFFIXES and not path.is_dir()
    if not is_array:
        if len(shape) == 1:
            raise UserError(f"the model makes vectors, so {path} must be a .npy or an .npz")
        return _from_pictures(path, (shape[0], shape[1]), shape[2], most)
    stored = array_files.find_examples(path)
    array = np.asarray(stored.read_numbers())
    if len(shape) == 1:
        return _vectors(array, stored.name, shape[0], most)
    return _images(array, stored.name, (shape[0], shape[1]), shape[2], most)
