"""The one leapfrog integrator, for variational transitions and exact samplers alike."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf


class Point(NamedTuple):
    """A position with its log density and gradient, carried along so that neither is computed twice."""

    z: tf.Tensor
    log_prob: tf.Tensor
    gradient: tf.Tensor


Locate: TypeAlias = Callable[[tf.Tensor], Point]


def locate(log_prob: Callable[[tf.Tensor], tf.Tensor], z: tf.Tensor) -> Point:
    """Evaluate a batched log density and its gradient at each row of `z`."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(z)
        value = log_prob(z)
    return Point(z, value, tf.convert_to_tensor(tape.gradient(value, z)))


def leapfrog(
    at: Locate,
    point: Point,
    momentum: tf.Tensor,
    step_size: Any,
    steps: int | tf.Tensor = 1,
    force: Callable[[Point], tf.Tensor] = lambda point: point.gradient,
) -> tuple[Point, tf.Tensor]:
    """Follow H = ½|v|² − log p(z) for `steps` steps. The map is reversible and preserves volume.

    `at` is usually `functools.partial(locate, log_prob)`. A `step_size` for each coordinate, ε/√m, is
    the same as a diagonal mass m (Neal 2011, §4.2). `force` may be any function of position, such as
    the gradient of a tempered density. A Python `steps` is unrolled; a tensor makes a loop.
    """

    def step(point: Point, momentum: tf.Tensor) -> tuple[Point, tf.Tensor]:
        momentum += step_size / 2 * force(point)
        point = at(point.z + step_size * momentum)
        return point, momentum + step_size / 2 * force(point)

    if tf.is_tensor(steps):
        return tuple(tf.while_loop(lambda *_: True, step, (point, momentum), maximum_iterations=steps))
    for _ in range(steps):
        point, momentum = step(point, momentum)
    return point, momentum
