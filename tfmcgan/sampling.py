"""A trained chain with NumPy in and out, whatever it was loaded from."""

import functools
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Kernel, State, run_chain
from tfmcgan.errors import UserError
from tfmcgan.signatures import Start, as_kernel, chain_signatures, first_state

Blocks: TypeAlias = Iterator[tuple[int, int, np.ndarray]]
"""(first row, index of the time, states) for each block of rows at each time."""

# Rows enough for fast matrix products, and few enough that activations stay small.
_BLOCK_VALUES = 800_000
_BLOCK_ROWS = 10_000
# Python regains control this often, to show progress and to notice Ctrl-C.
_LEG_STEPS = 50
_LAST_STEP = 2**31 - 1
# Draws from π⁰ pass 1, but never by this much. Pixels in 0..255 do.
_BRIGHTEST = 16


def _check_whole(name: str, value: Any, least: int, most: int) -> None:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise UserError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}")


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
        functions: dict[str, Any] | None = None,
    ) -> None:
        """`functions` are the model's own serving signatures, if it has any."""
        self.kernel, self.start, self.shape, self.dtype = kernel, start, tuple(shape), dtype
        self.name = name
        self.data_options = data_options
        """Keyword arguments with which `load_data` gives the training data, when they are known."""
        self.data_fingerprint: str | None = None
        """That data's fingerprint at the time of training, when it is known."""
        self._functions = functions or chain_signatures(kernel, start, shape, dtype)
        self._block_rows = max(1, min(_BLOCK_ROWS, _BLOCK_VALUES // math.prod(self.shape)))
        states, number = tf.TensorSpec([None, *shape], dtype), tf.TensorSpec([], tf.int32)
        rows = [tf.TensorSpec([], tf.int64), tf.TensorSpec([None], tf.int64)]

        def draw(seed: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
            return first_state(start, noise.fold(seed, rows))

        def move(kernel: Kernel, seed: Any, rows: Any, steps: Any, first_step: Any, state: State) -> State:
            return run_chain(kernel, state, steps, noise.fold(seed, rows), first_step=first_step)

        def mover(kernel: Kernel, state: Any) -> Any:
            return tf.function(
                functools.partial(move, kernel), [*rows, number, number, state], autograph=False
            )

        # Plain graphs with free sizes: no batch size or step count is ever compiled again.
        self._draw = tf.function(draw, rows, autograph=False)
        self._move = mover(kernel, states)
        if fill := self._functions.get("_inpaint_step"):
            self._fill = mover(as_kernel(fill), fill.input_signature[0])

    def serving_signatures(self) -> dict[str, Any]:
        return dict(self._functions)

    def sample(self, n: int, steps: int = 50, seed: int = 0) -> np.ndarray:
        """The states of `n` independent chains, `steps` steps after a draw from π⁰."""
        return self.trace(n, [steps], seed)[steps]

    def run(self, x: Any, steps: int = 1, seed: int = 0, first_step: int = 0) -> np.ndarray:
        """Move each row of `x`. To continue a chain, keep the seed and pass the steps taken so far."""
        return self.trace(len(x), [steps], seed, start=x, first_step=first_step)[steps]

    def inpaint(self, x: Any, mask: Any, steps: int = 200, seed: int = 0) -> np.ndarray:
        """Keep `x` where `mask` is 1, and fill in the rest. One mask may serve all rows."""
        return self.trace(len(x), [steps], seed, start=x, mask=mask)[steps]

    def vary(self, x: Any, steps: int = 200, seed: int = 0) -> np.ndarray:
        """For each row of `x`, a new state that looks like it. `steps` go into fitting the code."""
        return self.trace(len(x), [steps], seed, start=x, vary=True)[steps]

    @property
    def fits_codes(self) -> bool:
        """Whether it can `inpaint` and `vary`."""
        return "_inpaint_step" in self._functions

    def values(self, x: np.ndarray) -> np.ndarray:
        """What states stand for: themselves, unless an exact sampler's target has constraints."""
        advance = self._functions["serving_default"]
        if not self._serves_values:
            return x
        none = np.zeros(len(x), np.int32)
        return advance(x.astype(self.dtype.as_numpy_dtype), none.astype(np.int64), none)["values"].numpy()

    @functools.cached_property
    def _serves_values(self) -> bool:
        return "values" in self._functions["serving_default"].get_concrete_function().structured_outputs

    def trace(self, n: int, times: Sequence[int], seed: int = 0, **origin: Any) -> dict[int, np.ndarray]:
        """The states of the same `n` chains at each of the rising `times`. See `walk` for `origin`."""
        blocks = self.walk(n, times, seed, **origin)
        states = np.empty((len(times), n, *self.shape), self.dtype.as_numpy_dtype)
        for first, index, block in blocks:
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
        vary: bool = False,
        first_step: int = 0,
        progress: Callable[[int], Any] = lambda _: None,
    ) -> Blocks:
        """Run `n` chains a block of rows at a time, and yield their read-only states at the rising `times`.

        Chain i begins at row i of `start`, which is repeated as needed, or else at a draw from π⁰.
        With `mask` or `vary`, the steps fit a code, as in the methods `inpaint` and `vary`.
        `progress` is told of each so many steps taken, summed over chains.
        """
        _check_whole("the number of chains", n, 0, 2**48)
        _check_whole("the seed", seed, -(2**63), 2**63 - 1)
        _check_whole("first_step", first_step, 0, _LAST_STEP)
        for time in [*times[:1], *times[-1:]]:
            _check_whole("the number of steps", time, 0, _LAST_STEP - first_step)
        if vary:
            if start is None or mask is not None:
                raise UserError("variations need the states to vary, and take no mask")
            mask = np.ones(self.shape)
        reader = "_inpaint_vary" if vary else "_inpaint_read"
        if start is not None:
            start, mask = self._checked(start, mask)
            if n and not len(start):
                raise UserError("there are no states to start from")
        elif mask is not None:
            raise UserError("a mask needs the states whose values it keeps")

        def blocks() -> Blocks:
            for first in range(0, n, self._block_rows):
                rows = np.arange(first, min(first + self._block_rows, n))
                state = self._origin(seed, rows, start, mask)
                move, done = self._move if mask is None else self._fill, 0
                for index, time in enumerate(times):
                    if time < done:
                        raise UserError(f"the times must rise, but {time} follows {done}")
                    while done < time:
                        leg = min(time - done, _LEG_STEPS)
                        state = move(seed, rows, leg, first_step + done, state)
                        done += leg
                        progress(leg * len(rows))
                    x = state if mask is None else self._functions[reader](state)
                    # A view, since copying the block costs a tenth of a small model's step.
                    yield first, index, np.asarray(memoryview(x).toreadonly())

        return blocks()

    def _origin(self, seed: int, rows: np.ndarray, start: Any, mask: Any) -> State:
        """The first states of `rows`: with a mask, those of the model's `Inpainter`."""
        if start is None:
            return self._draw(seed, rows)
        chosen = slice(rows[0], rows[-1] + 1) if rows[-1] < len(start) else rows % len(start)
        if mask is None:
            return start[chosen]
        begin = functools.partial(self._functions["_inpaint_begin"], start[chosen], mask[chosen])
        return first_state(begin, noise.fold(seed, rows))

    def _checked(self, x: Any, mask: Any) -> tuple[np.ndarray, np.ndarray | None]:
        x, is_image = np.asarray(x), len(self.shape) == 3
        # Grey images are often stored without their last axis.
        if is_image and (*x.shape[1:], 1) == self.shape:
            x = x[..., None]
        if x.shape[1:] != self.shape:
            wanted = ", ".join(map(str, self.shape))
            raise UserError(f"{self.name} takes a batch of shape (n, {wanted}), not {x.shape}")
        if is_image and x.dtype == np.uint8:
            x = x / np.float32(255)
        elif is_image and x.max(initial=0) > (_BRIGHTEST if x.dtype.kind == "f" else 1):
            raise UserError(f"images must be floats in 0..1 or uint8, not {x.dtype} up to {x.max()}")
        x = x.astype(self.dtype.as_numpy_dtype, copy=False)
        known = None if mask is None else self._checked_mask(np.asarray(mask), len(x))
        if not np.isfinite(x if known is None else x[known]).all():
            raise UserError("the starting states hold NaN or infinity")
        return x, known

    def _checked_mask(self, mask: np.ndarray, rows: int) -> np.ndarray:
        if not self.fits_codes:
            raise UserError(
                f"{self.name} takes no mask and gives no variations: those need a chain from `tfmcgan train`"
            )
        if not np.isfinite(mask).all():
            raise UserError("the mask holds NaN or infinity")
        # A mask of an image may serve all its channels.
        shapes = [self.shape]
        if len(self.shape) == 3:
            shapes += [(*self.shape[:2], 1), self.shape[:2]]
        for shape in shapes:
            if mask.shape in (shape, (1, *shape), (rows, *shape)):
                known = (mask > 0.5).reshape(-1, *shape, *[1] * (len(self.shape) - len(shape)))
                return np.broadcast_to(known, (rows, *self.shape))
        raise UserError(f"a mask of shape {mask.shape} does not fit states of shape {(rows, *self.shape)}")
