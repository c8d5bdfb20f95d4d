"""A kernel as the functions that TF Serving calls. Each row's result depends on that row alone."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info, Kernel, run_chain, select
from tfmcgan.kernels import clamp
from tfmcgan.noise import Seed

Start: TypeAlias = Callable[[Seed], tf.Tensor]
"""Draws from π⁰, one for each seed."""

MAX_STEPS = 1000
"""The most steps in one served row, which bounds how long it can hold up the rest of its batch."""


def first_state(start: Start, seed: Seed) -> tf.Tensor:
    """A draw from π⁰ that is independent of steps 0, 1, 2, … of the same seed."""
    return start(noise.fold(seed, -1))


def as_kernel(step: Callable[[tf.Tensor, Seed], tf.Tensor]) -> Kernel:
    """The kernel that a saved `_kernel` function stands for."""
    return lambda x, seed: (step(x, tf.cast(seed, tf.uint64)), Info())


def _run_rows(
    kernel_for: Callable[[tf.Tensor], Kernel], x: tf.Tensor, seed: Seed, steps: tf.Tensor
) -> tf.Tensor:
    """Give each row its own number of steps, or NaN if it is not valid. `kernel_for` takes row indices."""
    finite = tf.math.is_finite(tf.reduce_sum(x, list(range(1, len(x.shape)))))
    valid = finite & (steps >= 0) & (steps <= MAX_STEPS)
    steps = tf.where(valid, steps, 0)
    longest = tf.maximum(tf.reduce_max(steps), 0)

    def until_next_row_ends(done: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.where(steps > done)[:, 0]
        stop = tf.reduce_min(tf.gather(steps, rows))
        kernel = kernel_for(rows)
        moved = run_chain(kernel, tf.gather(x, rows), stop - done, tf.gather(seed, rows), first_step=done)
        return stop, tf.tensor_scatter_nd_update(x, rows[:, None], moved)

    def ragged() -> tf.Tensor:
        _, moved = tf.while_loop(lambda done, _: done < longest, until_next_row_ends, (0, x))
        return select(valid, moved, tf.constant(math.nan, x.dtype))

    def together() -> tf.Tensor:
        return run_chain(kernel_for(tf.range(tf.shape(x)[0])), x, longest, seed)

    # The usual batch needs none of the copying.
    return tf.cond(tf.reduce_all(valid & (steps == longest)), together, ragged)


def _served(*specs: tf.TensorSpec) -> Callable[[Callable[..., tf.Tensor]], Any]:
    """Make a signature that checks its inputs' shapes.

    A server's session does not, and one seed would then broadcast the same noise over many rows.
    """
    wanted = ", ".join(f"{spec.name} {['n', *spec.shape[1:]]}" for spec in specs).replace("'", "")

    def decorate(function: Callable[..., tf.Tensor]) -> Any:
        def signature(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            # Unoptimised, or the shapes would be taken from the specs.
            shapes = [tf.raw_ops.Shape(input=value) for value in inputs]
            expected = [size for spec in specs for size in (shapes[0][0], *spec.shape[1:])]
            fits = tf.raw_ops.Equal(x=tf.concat(shapes, 0), y=expected, incompatible_shape_error=False)
            # A wrong rank makes `fits` a scalar.
            all_fit = tf.reduce_all(tf.reshape(fits, [1, -1]))
            check = tf.raw_ops.Assert(condition=all_fit, data=[f"the inputs must be {wanted}"])
            with tf.control_dependencies([check]):
                return {"x": function(*map(tf.identity, inputs))}

        return tf.function(signature, input_signature=specs, autograph=False)

    return decorate


def chain_signatures(
    kernel: Kernel,
    start: Start,
    shape: Sequence[int],
    dtype: tf.DType = tf.float32,
    *,
    inpaints: bool = False,
) -> dict[str, Any]:
    """The served functions by name, and under `_kernel` and `_start` the parts that `load` reads."""
    x_spec, mask_spec = (tf.TensorSpec([None, *shape], dtype, name) for name in ("x", "mask"))
    seed_spec = tf.TensorSpec([None], tf.int64, "seed")
    steps_spec = tf.TensorSpec([None], tf.int32, "steps")
    stream_spec = tf.TensorSpec([None], tf.uint64, "seed")

    # Every loop calls these two, so the model is traced and stored once.
    step = tf.function(lambda x, seed: kernel(x, seed)[0], [x_spec, stream_spec], autograph=False)
    draw = tf.function(lambda seed: start(seed), [stream_spec], autograph=False)
    stored = as_kernel(step)
    run = tf.function(
        lambda x, seed, steps: _run_rows(lambda _: stored, x, seed, steps),
        [x_spec, seed_spec, steps_spec],
        autograph=False,
    )

    @_served(seed_spec, steps_spec)
    def sample(seed: Seed, steps: tf.Tensor) -> tf.Tensor:
        return run(first_state(draw, seed), seed, steps)

    @_served(x_spec, mask_spec, seed_spec, steps_spec)
    def inpaint(x: tf.Tensor, mask: tf.Tensor, seed: Seed, steps: tf.Tensor) -> tf.Tensor:
        def kernel_for(rows: tf.Tensor) -> Kernel:
            return clamp(stored, tf.gather(x, rows), tf.gather(mask, rows))

        filled = tf.where(mask > 0.5, x, first_state(draw, seed))
        # A mask that is not finite makes its row invalid.
        filled = tf.where(tf.math.is_finite(mask), filled, mask)
        return _run_rows(kernel_for, filled, seed, steps)

    advance = _served(x_spec, seed_spec, steps_spec)(run)
    functions = {"serving_default": advance, "sample": sample, "_kernel": step, "_start": draw}
    return functions | ({"inpaint": inpaint} if inpaints else {})
