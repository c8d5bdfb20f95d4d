"""A `tf.data.Dataset` or a TensorFlow Datasets set as `Data`. Each is read through once, onto disk."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfmcgan.data import arrays, cache, limits, sizes
from tfmcgan.data.blocks import rows_per_block, write_blocks
from tfmcgan.data.dataset import Data
from tfmcgan.data.labels import HELD_OUT_NAMES, TRAINING_NAMES, first_among, labelled
from tfmcgan.data.sizes import Size
from tfmcgan.errors import UserError, first_line

_NAME = "the tf.data.Dataset"


def _example_and_label(*element: Any) -> tuple:
    """Bring `x`, `(x, label, ...)` and `{"image": x, "label": label}` to `(x,)` or `(x, label)`."""
    if isinstance(element[0], dict):
        fields = element[0]
        key = next(iter(fields)) if len(fields) == 1 else first_among(("image", "images", "x"), fields)
        if key is None:
            raise UserError(f"cannot tell which of {', '.join(fields)} in {_NAME} is the data; map it to one")
        label = first_among(("label", "labels", "y"), set(fields) - {key})
        element = (fields[key], fields[label]) if label else (fields[key], *element[1:])
    if not isinstance(element[0], tf.Tensor):
        raise UserError(f"{_NAME} must yield dense tensors, not {type(element[0]).__name__}")
    # An autoencoder's (x, x) and a segmentation's (x, mask) have no labels.
    has_label = len(element) > 1 and isinstance(element[1], tf.Tensor) and element[1].shape.rank in (0, 1, 2)
    return element[: 1 + has_label]


def _is_batched(dataset: tf.data.Dataset, shape: tuple[int, ...]) -> bool:
    """Whether elements, of which the first has this shape, are batches of examples."""
    example, *label = dataset.element_spec
    if len(shape) < 2 or (label and label[0].shape.rank == 0):
        return False
    declared = example.shape.as_list() if example.shape.rank else [None] * len(shape)
    if len(shape) > 3 or (declared[0] is None and None not in declared[1:]):
        return True
    if len(shape) == 3:
        return shape[2] > 4 and declared[0] not in (1, 3)
    if label and label[0].shape[0] == shape[0]:
        return True
    if example.dtype == tf.uint8 or shape[0] == shape[1]:
        return False
    raise UserError(
        f"elements of shape {shape} in {_NAME} could be batches of vectors or grey images; "
        "call unbatch() on vectors, or give images a channel axis"
    )


def _as_image(example: np.ndarray, name: str) -> np.ndarray:
    arrays.check_layout(example[None], name)
    if example.ndim == 1:
        raise UserError(f"the vectors in {name} differ in length, or are mixed with images")
    return arrays.channels_last(example[None], name)[0]


def _spool(dataset: tf.data.Dataset, path: Path, name: str, size: Size | None) -> tuple[Any, Any, int]:
    """Write the examples of `(x,)` or `(x, label)`. Return them, their labels and how many were resized."""
    spec = dataset.element_spec[0].shape
    labels: list[Any] = []
    resized = 0

    def one_by_one() -> Iterator[tuple]:
        nonlocal resized
        for example, *label in dataset.as_numpy_iterator():
            if size:
                example = _as_image(example, name)
                resized += example.shape[:2] != size
                example = sizes.fit_array(example, size)
            yield example[None], *(np.asarray(value)[None] for value in label)

    def blocks() -> Iterator[np.ndarray]:
        uniform = spec.is_fully_defined() and size in (None, tuple(spec[:2]))
        batches = dataset.batch(min(rows_per_block(spec), 4096)) if uniform else None
        first, written = None, 0
        for block, *label in one_by_one() if batches is None else batches.as_numpy_iterator():
            arrays.check_layout(block, name)
            first = first or block.shape[1:]
            if block.shape[1:] != first:
                raise UserError(f"{name} mixes examples of shapes {first} and {block.shape[1:]}")
            # A generator can be endless without TensorFlow knowing.
            limits.check_unpacked(name, written := written + block.nbytes)
            labels.extend(label)
            yield block
        if first is None:
            raise UserError(f"{name} is empty")

    values = write_blocks(path, blocks())
    if len({label.shape[1:] for label in labels}) != 1:
        return values, None, resized
    joined = np.concatenate(labels)
    return values, joined.astype(bytes) if joined.dtype.hasobject else joined, resized


def _default_size(dataset: tf.data.Dataset, name: str) -> Size | None:
    """The size to bring images to, from the first of them. None for vectors."""
    surveyed = dataset.take(sizes.SURVEYED_IMAGES).as_numpy_iterator()
    found = [_as_image(example, name).shape[:2] for example, *_ in surveyed if example.ndim > 1]
    return sizes.default_size(found) if found else None


def load_dataset(dataset: tf.data.Dataset, size: Size | None) -> Data:
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise UserError(f"{_NAME} is endless; leave out repeat(), or add take(n)")
    # AutoGraph would rewrite the message of a UserError.
    dataset = dataset.map(tf.autograph.experimental.do_not_convert(_example_and_label))
    if dataset.element_spec[0].dtype == tf.string:
        raise UserError(f"{_NAME} yields strings; decode them, or give the folder of pictures itself")
    first = next(dataset.take(1).as_numpy_iterator(), None)
    if first is None:
        raise UserError(f"{_NAME} is empty")
    if _is_batched(dataset, np.shape(first[0])):
        dataset = dataset.unbatch()
    fixed = dataset.element_spec[0].shape.is_fully_defined()
    # Images of one declared size are treated like an array, and keep it.
    spooled_size = None if fixed else size or _default_size(dataset, _NAME)
    with cache.scratch() as folder:
        values, labels, resized = _spool(dataset, folder / "values.npy", _NAME, spooled_size)
    data = arrays.plan(values, _NAME, size).data()
    if spooled_size:
        notes = sizes.resize_notes(resized, len(data), spooled_size, size is None)
        data = replace(data, notes=(*data.notes, *notes))
    return labelled(data, labels)


def _prepared_builder(name: str, data_dir: str | None) -> Any:
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder(name, data_dir=data_dir)
        # Before any download.
        _feature_keys(builder, name)
        if not builder.is_prepared():
            builder.download_and_prepare()
    except tfds.core.DatasetNotFoundError as error:
        place = f" or in {data_dir}" if data_dir else "; give --data_dir for a set of your own"
        raise UserError(f"no data set {name!r} in TensorFlow Datasets{place}") from error
    except UserError:
        raise
    # Each set's own code downloads and builds it, and may raise anything.
    except Exception as error:
        raise UserError(f"cannot prepare tfds:{name}: {first_line(error)}") from error
    return builder


def _feature_keys(builder: Any, name: str) -> list[str]:
    """The key of the image, then that of the class label if there is one."""
    import tensorflow_datasets as tfds

    features = builder.info.features
    fields = dict(features.items()) if isinstance(features, tfds.features.FeaturesDict) else {}
    supervised = [key for key in builder.info.supervised_keys or () if isinstance(key, str)]

    def find(kind: type, usual: str) -> str | None:
        keys = [key for key, feature in fields.items() if isinstance(feature, kind)]
        return keys[0] if len(keys) == 1 else next((key for key in (*supervised, usual) if key in keys), None)

    image, label = find(tfds.features.Image, "image"), find(tfds.features.ClassLabel, "label")
    if image is None:
        raise UserError(f"tfds:{name} has no single image feature among {', '.join(fields)}")
    return [image, label] if label else [image]


def _decode_tfds(folder: Path, builder: Any, name: str, splits: list[str], wanted: Size | None) -> None:
    keys, source, size = _feature_keys(builder, name), f"tfds:{name}", wanted
    for role, split in zip(("train", "test"), splits, strict=False):
        dataset = builder.as_dataset(split=split, shuffle_files=False)
        dataset = dataset.map(lambda fields: tuple(fields[key] for key in keys))
        size = size or _default_size(dataset, source) or (1, 1)
        limits.check_room(folder, source, builder.info.splits[split].num_examples * size[0] * size[1])
        raw, labels, resized = _spool(dataset, folder / "raw.npy", source, size)
        conversion = arrays.plan(raw, source, None)
        if conversion.is_needed:
            conversion.write(folder / f"{role}.npy")
            (folder / "raw.npy").unlink()
        else:
            (folder / "raw.npy").rename(folder / f"{role}.npy")
        notes = [*sizes.resize_notes(resized, len(raw), size, wanted is None), *conversion.notes]
        np.save(folder / f"{role}_notes.npy", notes)
        # TFDS marks a withheld label with -1.
        if labels is not None and labels.min() >= 0:
            np.save(folder / f"{role}_labels.npy", labels)


def load_tfds(name: str, data_dir: str | None, size: Size | None) -> Data:
    builder = _prepared_builder(name, data_dir)
    present = list(builder.info.splits)
    train = first_among(TRAINING_NAMES, present) or present[0]
    test = first_among(HELD_OUT_NAMES, set(present) - {train})
    files = sorted(tf.io.gfile.glob(f"{builder.data_dir}/*"))
    state = [(file, (status := tf.io.gfile.stat(file)).length, status.mtime_nsec) for file in files]
    fill = partial(
        _decode_tfds, builder=builder, name=name, splits=[train, test] if test else [train], wanted=size
    )
    try:
        entry = cache.cached(("tfds", str(builder.data_dir), size), (builder.info.as_json, state), fill)
    except tf.errors.OpError as error:
        raise UserError(f"cannot read tfds:{name}: {first_line(error)}") from error
    _, *label = _feature_keys(builder, name)
    names = tuple(builder.info.features[label[0]].names) if label else ()

    def part(role: str) -> Data:
        labels, notes = entry.get(f"{role}_labels"), tuple(entry[f"{role}_notes"].tolist())
        if labels is None:
            return Data(entry[role], notes=notes)
        return Data(entry[role], np.array(labels), names, notes=notes)

    return replace(part("train"), test=part("test") if test else None)
