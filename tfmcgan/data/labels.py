"""Class labels and held-out splits, from arrays and from names."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tfmcgan.data.dataset import Data

TRAINING_NAMES = ("train", "training")
HELD_OUT_NAMES = ("test", "testing", "validation", "valid", "val")
"""In order of preference."""


def words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def first_among(wanted: Iterable[str], present: Iterable[str]) -> str | None:
    by_lower_case = {name.lower(): name for name in present}
    return next((by_lower_case[name] for name in wanted if name in by_lower_case), None)


def _classes(labels: np.ndarray | None, count: int) -> np.ndarray | None:
    """One whole number or string for each example, or None if `labels` is something else."""
    if labels is None or labels.ndim not in (1, 2) or len(labels) != count or not labels.size:
        return None
    if labels.dtype.kind in "SUO":
        is_bytes = labels.dtype.kind == "S"
        texts = np.char.decode(labels, "utf-8", "backslashreplace") if is_bytes else labels.astype(str)
        return texts.ravel() if texts.size == count else None
    if labels.dtype.kind not in "biuf" or not np.isfinite(labels).all() or (labels % 1).any():
        return None
    if labels.size == count:
        return labels.ravel().astype(np.int64)
    one_hot = (labels >= 0).all() and (labels.sum(1) == 1).all()
    return labels.argmax(1) if one_hot else None


def labelled(data: Data, labels: np.ndarray | None, test_labels: np.ndarray | None = None) -> Data:
    """Number the classes from 0 in sorted order, and the held-out examples' classes in the same way."""
    if labels is None:
        return data
    classes = _classes(labels, len(data))
    if classes is None:
        note = f"labels of shape {labels.shape} were ignored: they are not one class for each example"
        return replace(data, notes=(*data.notes, note))
    found, indices = np.unique(classes, return_inverse=True)
    names = tuple(map(str, found.tolist()))
    test = data.test
    if test is not None:
        held_out = _classes(test_labels, len(test))
        if (
            held_out is not None
            and held_out.dtype.kind == found.dtype.kind
            and np.isin(held_out, found).all()
        ):
            test = replace(test, labels=np.searchsorted(found, held_out), class_names=names)
    return replace(data, labels=indices, class_names=names, test=test)
