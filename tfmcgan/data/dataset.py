"""The one form that every source is brought to."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tfmcgan.data.blocks import blocks, gather

if TYPE_CHECKING:
    import tensorflow as tf


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """Examples of one shape, as `load_data` returns them.

    Attributes:
        values: uint8 images `[n, height, width, channels]` or float32 vectors `[n, d]`, perhaps on disk.
        labels: for each example an index into `class_names`, or None.
        test: the source's held-out examples, or None.
        source: where the data came from, for messages.
        options: the keyword arguments of `load_data` that load it again, or None for data from memory.
        notes: what was decided or changed on the way in, such as a default size, for showing to the user.
    """

    values: np.ndarray
    labels: np.ndarray | None = None
    class_names: tuple[str, ...] = ()
    test: "Data | None" = None
    source: str = "array"
    options: dict[str, Any] | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        kind = "image" if self.is_image else "vector"
        return f"{self.source}: {len(self):,} {kind}{'s' * (len(self) != 1)} of shape {self.shape}"

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one example."""
        return self.values.shape[1:]

    @property
    def is_image(self) -> bool:
        return self.values.ndim == 4

    @property
    def _unit(self) -> int:
        return 255 if self.is_image else 1

    def take(self, indices: ArrayLike | slice) -> np.ndarray:
        """The chosen examples as float32: images in 0..1, vectors in their own units."""
        rows = np.arange(*indices.indices(len(self))) if isinstance(indices, slice) else np.asarray(indices)
        if rows.dtype == bool or not rows.size:
            rows = np.flatnonzero(rows)
        examples = gather(self.values, rows)
        examples /= self._unit
        return examples

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        # Sums about the first example keep their digits under a large offset, and are 0 for a constant.
        origin = np.asarray(self.values[0], np.float64)
        total, squares = np.zeros((2, *self.shape))
        for block in blocks(self.values):
            offsets = block - origin
            total += offsets.sum(0)
            squares += np.einsum("i...,i...->...", offsets, offsets)
        shift = total / len(self)
        sd = np.sqrt(np.maximum(squares / len(self) - shift**2, 0))
        return ((origin + shift) / self._unit).astype(np.float32), (sd / self._unit).astype(np.float32)

    @property
    def mean(self) -> np.ndarray:
        """Each element's mean, in the units of `take`."""
        return self._moments[0]

    @property
    def sd(self) -> np.ndarray:
        """Each element's standard deviation, in the units of `take`. Exactly 0 where it is constant."""
        return self._moments[1]

    @cached_property
    def range(self) -> tuple[float, float]:
        """The least and the greatest value, in the units of `take`."""
        extremes = np.array([(block.min(), block.max()) for block in blocks(self.values)], np.float64)
        return float(extremes.min() / self._unit), float(extremes.max() / self._unit)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the examples and their order, whatever they were read from. Labels do not count."""
        digest = hashlib.sha256(str(self.values.shape).encode())
        for block in blocks(self.values):
            digest.update(np.ascontiguousarray(block).data)
        return digest.hexdigest()

    def batches(self, batch_size: int = 64, seed: int = 0) -> "tf.data.Dataset":
        """One pass for `fit`, in a new order each epoch. Repeated examples fill up the last batch."""
        from tfmcgan.data import batching

        return batching.one_pass(self, batch_size, seed)

    def stream(self, batch_size: int = 64, seed: int = 0, first_batch: int = 0) -> "tf.data.Dataset":
        """Endless shuffled passes. Batch k depends only on `seed` and k, so a run can resume exactly."""
        from tfmcgan.data import batching

        return batching.endless(self, batch_size, seed, first_batch)
