"""What a kernel is, and the one loop that runs any of them."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.errors import UserError
from tfmcgan.noise import Seed

State: TypeAlias = Any
"""A tensor, or a nest of tensors, with one row for each chain."""


class Info(NamedTuple):
    """What a step reports for each row. A kernel fills in the fields that it has."""

    log_hastings: tf.Tensor | None = None
    """log q(x | x′) − log q(x′ | x) with its Jacobian: Metropolis–Hastings adds it to the density ratio."""
    log_auxiliary: tf.Tensor | None = None
    """log r(x | x′) − log q(x′ | x) for a learned reverse model r: a term of the variational bound."""
    accepted: tf.Tensor | None = None


Kernel: TypeAlias = Callable[[State, Seed], tuple[State, Info]]


def select(condition: tf.Tensor, chosen: State, other: State) -> State:
    """Row by row, `chosen` where `condition` holds and `other` elsewhere."""

    def where(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.reshape(condition, [-1] + [1] * (len(a.shape) - 1)), a, b)

    return tf.nest.map_structure(where, chosen, other)


def run_chain(
    kernel: Kernel,
    x: State,
    steps: int | tf.Tensor,
    seed: int | Seed,
    *,
    first_step: int | tf.Tensor = 0,
    trace: Callable[[State, Info], Any] | None = None,
) -> Any:
    """Apply `kernel` to `x` `steps` times, and return the last state.

    `seed` is one integer, or one for each row. Step t draws its noise from the seed and t alone, so
    a chain continues exactly if `first_step` counts the steps already taken. With `trace`, the result
    is (last state, `trace(state, info)` of each step stacked along a new first axis).
    """
    x = tf.nest.map_structure(tf.convert_to_tensor, x)
    rows, seeds = tf.nest.flatten(x)[0], tf.TensorShape(np.shape(seed))
    if seeds.rank == 0:
        seed = noise.row_seeds(seed, tf.shape(rows)[0])
    elif not seeds.is_compatible_with(rows.shape[:1]):
        raise UserError(f"seed must be one integer or one for each row of {rows.shape}, not of shape {seeds}")
    first_seed = noise.fold(seed, first_step)

    def step(t: tf.Tensor, x: State, seed: Seed, traces: Any) -> tuple[Any, ...]:
        moved, info = kernel(x, seed)
        moved = tf.nest.map_structure(lambda new, old: tf.ensure_shape(new, old.shape), moved, x)
        if trace:
            traces = tf.nest.map_structure(lambda kept, new: kept.write(t, new), traces, trace(moved, info))
        return t + 1, moved, noise.advance(seed, 1), traces

    def empty(value: tf.Tensor) -> tf.TensorArray:
        return tf.TensorArray(value.dtype, size=steps, element_shape=value.shape)

    # The extra step only shows the trace's types; a graph prunes it.
    traces = tf.nest.map_structure(empty, trace(*kernel(x, first_seed))) if trace else ()
    _, x, _, traces = tf.while_loop(
        lambda *_: True,
        step,
        (0, x, first_seed, traces),
        # The loop ends by this bound, which XLA needs anyway to differentiate it.
        maximum_iterations=steps,
    )
    return (x, tf.nest.map_structure(lambda kept: kept.stack(), traces)) if trace else x
