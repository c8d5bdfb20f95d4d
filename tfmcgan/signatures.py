"""A kernel as the functions that TF Serving calls. Each row's result depends on that row alone."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info, Kernel, State, run_chain, select
from tfmcgan.noise import Seed

Start: TypeAlias = Callable[[Seed], tf.Tensor]
"""Draws from π⁰, one for each seed."""

MAX_STEPS = 1000
"""The most steps in one served row, which bounds how long it can hold up the rest of its batch."""


class Inpainter(NamedTuple):
    """A chain that fills in unknown values, as `tf.function`s with input signatures.

    Its state is a tuple of tensors with one row for each chain. The first holds the known values.
    """

    begin: Callable[[tf.Tensor, tf.Tensor, Seed], State]
    """From the values, where they are known, and seeds."""
    step: Callable[[State, Seed], State]
    read: Callable[[State], tf.Tensor]
    """The values, filled in."""
    vary: Callable[[State], tf.Tensor]
    """A new state that looks like the known values."""


def first_state(start: Callable[[Seed], State], seed: Seed) -> State:
    """A draw from `start` that is independent of steps 0, 1, 2, … of the same seed."""
    return start(noise.fold(seed, -1))


def as_kernel(step: Callable[[State, Seed], State]) -> Kernel:
    """The kernel that a saved step function stands for."""
    return lambda x, seed: (step(x, tf.cast(seed, tf.uint64)), Info())


def _run_rows(
    kernel: Kernel,
    state: State,
    seed: Seed,
    steps: tf.Tensor,
    read: Callable[[State], tf.Tensor] = lambda x: x,
) -> tf.Tensor:
    """Give each row its own number of steps, or NaN if that or the state's first tensor is not valid."""
    x = tf.nest.flatten(state)[0]
    finite = tf.math.is_finite(tf.reduce_sum(x, list(range(1, len(x.shape)))))
    valid = finite & (steps >= 0) & (steps <= MAX_STEPS)
    steps = tf.where(valid, steps, 0)
    longest = tf.maximum(tf.reduce_max(steps), 0)

    def until_next_row_ends(done: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        rows = tf.where(steps > done)[:, 0]
        stop = tf.reduce_min(tf.gather(steps, rows))
        going, seeds = tf.nest.map_structure(lambda part: tf.gather(part, rows), (state, seed))
        moved = run_chain(kernel, going, stop - done, seeds, first_step=done)
        return stop, tf.nest.map_structure(
            lambda part, new: tf.tensor_scatter_nd_update(part, rows[:, None], new), state, moved
        )

    def ragged() -> tf.Tensor:
        _, moved = tf.while_loop(lambda done, _: done < longest, until_next_row_ends, (0, state))
        return select(valid, read(moved), tf.constant(math.nan, x.dtype))

    def together() -> tf.Tensor:
        return read(run_chain(kernel, state, longest, seed))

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
    inpainter: Inpainter | None = None,
) -> dict[str, Any]:
    """The served functions by name, and under names that begin with `_` the parts that `load` reads."""
    x_spec, mask_spec = (tf.TensorSpec([None, *shape], dtype, name) for name in ("x", "mask"))
    seed_spec = tf.TensorSpec([None], tf.int64, "seed")
    steps_spec = tf.TensorSpec([None], tf.int32, "steps")
    stream_spec = tf.TensorSpec([None], tf.uint64, "seed")

    # Every loop calls these two, so the model is traced and stored once.
    step = tf.function(lambda x, seed: kernel(x, seed)[0], [x_spec, stream_spec], autograph=False)
    draw = tf.function(lambda seed: start(seed), [stream_spec], autograph=False)
    run = tf.function(
        lambda x, seed, steps: _run_rows(as_kernel(step), x, seed, steps),
        [x_spec, seed_spec, steps_spec],
        autograph=False,
    )

    @_served(seed_spec, steps_spec)
    def sample(seed: Seed, steps: tf.Tensor) -> tf.Tensor:
        return run(first_state(draw, seed), seed, steps)

    advance = _served(x_spec, seed_spec, steps_spec)(run)
    functions = {"serving_default": advance, "sample": sample, "_kernel": step, "_start": draw}
    if inpainter is None:
        return functions

    @_served(x_spec, mask_spec, seed_spec, steps_spec)
    def inpaint(x: tf.Tensor, mask: tf.Tensor, seed: Seed, steps: tf.Tensor) -> tf.Tensor:
        values, *rest = first_state(lambda seed: inpainter.begin(x, mask > 0.5, seed), seed)
        # A mask that is not finite makes its row invalid.
        values = tf.where(tf.math.is_finite(mask), values, mask)
        return _run_rows(as_kernel(inpainter.step), (values, *rest), seed, steps, inpainter.read)

    parts = {f"_inpaint_{name}": function for name, function in inpainter._asdict().items()}
    return functions | {"inpaint": inpaint} | parts
