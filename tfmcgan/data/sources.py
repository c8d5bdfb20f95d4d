"""Telling the kinds of source apart."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfmcgan.data import array_files, arrays
from tfmcgan.data.dataset import Data
from tfmcgan.data.labels import labelled
from tfmcgan.data.picture_files import load_pictures
from tfmcgan.data.sizes import Size, check_size
from tfmcgan.errors import UserError, first_line
from tfmcgan.files import user_path

_MNIST = Path(__file__).with_name("mnist.npz")


def existing_path(source: str | os.PathLike) -> Path:
    path = user_path(source)
    if source == "" or not path.exists():
        raise UserError(f"{os.fspath(source)!r}: no such file or folder")
    return path


def _from_path(path: Path, size: Size | None) -> Data:
    if path.is_dir() or path.suffix.lower() == ".zip":
        return load_pictures(path, size)
    if path.suffix.lower() in array_files.SUFFIXES:
        return array_files.load_array_file(path, size)
    raise UserError(f"cannot train on {path}: give a folder or a zip of pictures, a .npy or an .npz")


def _from_arrays(source: Any, size: Size | None) -> Data:
    is_pair = isinstance(source, tuple) and len(source) == 2 and getattr(source[0], "ndim", 0) >= 2
    examples, labels = source if is_pair else (source, None)
    try:
        array = examples if isinstance(examples, np.memmap) else np.asarray(examples)
    except ValueError as error:
        raise UserError(f"the examples do not form one array: {first_line(error)}") from error
    if array.dtype.hasobject and array.ndim == 0:
        raise UserError(
            f"cannot load data from a {type(source).__name__}; give a path, an array or a dataset"
        )
    return labelled(
        arrays.plan(array, "the array", size).data(), None if labels is None else np.asarray(labels)
    )


def _resized(data: Data, size: Size) -> Data:
    fresh = arrays.plan(data.values, data.source, size).data()
    return replace(
        data,
        values=fresh.values,
        test=None if data.test is None else _resized(data.test, size),
        options=None,
        notes=data.notes + fresh.notes,
    )


def load_data(
    source: Any = "mnist",
    *,
    data_dir: str | os.PathLike | None = None,
    image_size: int | Sequence[int] | None = None,
) -> Data:
    """Read and check training data.

    Args:
        source: "mnist", a folder or a zip of pictures, a .npy or .npz file, "tfds:NAME", an array,
            a pair `(array, labels)`, or a finite `tf.data.Dataset`.
        data_dir: where TensorFlow Datasets keeps NAME.
        image_size: a side, or `(height, width)`, to resize and crop images to.

    Raises:
        UserError: with one line that names what is wrong with the source.
    """
    size = None if image_size is None else check_size(image_size)
    is_tfds = isinstance(source, str) and source.startswith("tfds:")
    if data_dir is not None and not is_tfds:
        raise UserError("data_dir goes with a source tfds:NAME")
    if isinstance(source, Data):
        return source if size is None else _resized(source, size)

    options: dict[str, Any] | None = None
    # Whoever holds a dataset has imported TensorFlow.
    tf = sys.modules.get("tensorflow")
    if is_tfds:
        from tfmcgan.data.tensorflow_sources import load_tfds

        name, options = source, {"source": source}
        if data_dir is not None:
            remote = "://" in str(data_dir)
            options["data_dir"] = str(data_dir if remote else user_path(data_dir).absolute())
        data = load_tfds(source.removeprefix("tfds:"), options.get("data_dir"), size)
    elif isinstance(source, str) and source == "mnist":
        name, options = source, {"source": source}
        data = array_files.load_array_file(_MNIST, size)
        if Path(source).exists():
            data = replace(
                data, notes=(*data.notes, "this is the packaged MNIST; for your own write ./mnist")
            )
    elif isinstance(source, str | os.PathLike):
        path = existing_path(source)
        name = str(path.absolute())
        data, options = _from_path(path, size), {"source": name}
    elif tf is not None and isinstance(source, tf.data.Dataset):
        from tfmcgan.data.tensorflow_sources import load_dataset

        data, name = load_dataset(source, size), "tf.data.Dataset"
    else:
        data, name = _from_arrays(source, size), "array"

    if options and size:
        options["image_size"] = list(size)
    test = None if data.test is None else replace(data.test, source=f"{name} (held out)")
    return replace(data, source=name, options=options, test=test)
