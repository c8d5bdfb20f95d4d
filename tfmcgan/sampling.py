"""A trained chain with NumPy in and out, whatever it was loaded from."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Kernel, run_chain
from tfmcgan.errors import UserError
from tfmcgan.kernels import clamp
from tfmcgan.signatures import Start, chain_signatures, first_state

# Rows enough for fast matrix products, and few enough that activations stay small.
_CHUNK_VALUES = 800_000
_CHUNK_ROWS = 10_000


class Chain:
    """A kernel and its π⁰. States are in the data's units: images are floats in 0..1."""

    def __init__(
        self,
        kernel: Kernel,
        start: Start,
        shape: Sequence[int],
        dtype: tf.DType = tf.float32,
        *,
        name: str = "chain",
        data_options: dict[str, Any] | None = None,
    ) -> None:
        self.kernel, self.start, self.shape, self.dtype = kernel, start, tuple(shape), dtype
        self.name = name
        self.data_options = data_options
        """Keyword arguments with which `load_data` gives the training data, when they are known."""
        self._chunk = max(1, min(_CHUNK_ROWS, _CHUNK_VALUES // math.prod(self.shape)))
        states, number = tf.TensorSpec([None, *shape], dtype), tf.TensorSpec([], tf.int32)
        rows = [tf.TensorSpec([], tf.int64), tf.TensorSpec([None], tf.int64)]

        def draw(seed: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
            return first_state(start, noise.fold(seed, rows))

        def move(seed: Any, rows: Any, steps: Any, first_step: Any, x: Any, *known: Any) -> tf.Tensor:
            chosen = clamp(kernel, *known) if known else kernel
            return run_chain(chosen, x, steps, noise.fold(seed, rows), first_step=first_step)

        # Plain graphs with free sizes: no batch size or step count is ever compiled again.
        self._draw = tf.function(draw, rows, autograph=False)
        self._move = tf.function(move, [*rows, number, number, states], autograph=False)
        self._move_clamped = tf.function(move, [*rows, number, number, *[states] * 3], autograph=False)

    @property
    def data_source(self) -> str | None:
        return self.data_options["source"] if self.data_options else None

    def serving_signatures(self) -> dict[str, Any]:
        return chain_signatures(self.kernel, self.start, self.shape, self.dtype, inpaints=True)

    def sample(self, n: int, steps: int = 50, seed: int = 0) -> np.ndarray:
        """The states of `n` independent chains, `steps` steps after a draw from π⁰."""
        return self._collect(n, self.walk(n, [steps], seed))

    def run(self, x: Any, steps: int = 1, seed: int = 0, first_step: int = 0) -> np.ndarray:
        """Move each row of `x`. To continue a chain, keep the seed and pass the steps taken so far."""
        return self._collect(len(x), self.walk(len(x), [steps], seed, start=x, first_step=first_step))

    def inpaint(self, x: Any, mask: Any, steps: int = 50, seed: int = 0) -> np.ndarray:
        """Keep `x` where `mask` is 1, and fill in the rest. One mask may serve all rows."""
        return self._collect(len(x), self.walk(len(x), [steps], seed, start=x, mask=mask))

    def trace(self, n: int, times: Sequence[int], seed: int = 0, **origin: Any) -> dict[int, np.ndarray]:
        """The states of the same `n` chains at each of the rising `times`. See `walk` for `origin`."""
        states = np.empty((len(times), n, *self.shape), self.dtype.as_numpy_dtype)
        for first, index, block in self.walk(n, times, seed, **origin):
            states[index, first : first + len(block)] = block
        return dict(zip(times, states, strict=True))

    def walk(
        self,
        n: int,
        times: Sequence[int],
        seed: int = 0,
        *,
        start: Any = None,
        mask: Any = None,
        first_step: int = 0,
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yield (first row, index into `times`, states) for `n` chains, a block of rows at a time.

        Chain i begins at row i of `start`, which is repeated as needed, or else at a draw from π⁰.
        """
        if n < 0 or (len(times) and times[0] < 0):
            raise UserError("the numbers of chains and of steps cannot be negative")
        if mask is not None:
            mask = self._checked_mask(mask, len(start))
        if start is not None:
            start = self._checked_states(start, mask)
        for first in range(0, n, self._chunk):
            rows = np.arange(first, min(first + self._chunk, n))
            known: tuple[np.ndarray, ...] = ()
            if start is None:
                x = self._draw(seed, rows)
            else:
                x = start[first : first + len(rows)] if n <= len(start) else start[rows % len(start)]
            if mask is not None:
                known = (x, mask[rows % len(mask)])
                x = np.where(known[1] > 0.5, x, self._draw(seed, rows))
            done = 0
            for index, time in enumerate(times):
                move = self._move_clamped if known else self._move
                x, done = move(seed, rows, time - done, first_step + done, x, *known), time
                yield first, index, np.asarray(x)

    def _collect(self, n: int, blocks: Iterator[tuple[int, int, np.ndarray]]) -> np.ndarray:
        states = np.empty((max(n, 0), *self.shape), self.dtype.as_numpy_dtype)
        for first, _, block in blocks:
            states[first : first + len(block)] = block
        return states

    def _with_channel(self, values: np.ndarray) -> np.ndarray:
        """Grey images are often stored without their last axis."""
        return values[..., None] if self.shape[-1] == 1 and values.shape[-2:] == self.shape[:2] else values

    def _checked_states(self, x: Any, mask: np.ndarray | None) -> np.ndarray:
        x = self._with_channel(np.asarray(x))
        if x.shape[1:] != self.shape:
            raise UserError(f"{self.name} takes a batch of shape {('n', *self.shape)}, not {x.shape}")
        if x.dtype == np.uint8 and len(self.shape) == 3:
            x = x / np.float32(255)
        if not np.isfinite(x if mask is None else np.where(mask > 0.5, x, 0)).all():
            raise UserError("the starting states hold NaN or infinity")
        return x.astype(self.dtype.as_numpy_dtype, copy=False)

    def _checked_mask(self, mask: Any, rows: int) -> np.ndarray:
        mask = np.asarray(mask, self.dtype.as_numpy_dtype)
        if len(self.shape) == 3 and mask.shape[-2:] == self.shape[:2]:
            mask = mask[..., None]
        try:
            return np.broadcast_to(mask, (rows, *self.shape))
        except ValueError:
            raise UserError(f"a mask of shape {mask.shape} does not fit {rows} states of {self.shape}") from None
