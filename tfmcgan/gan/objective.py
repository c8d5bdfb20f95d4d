"""Equation 3 of Song, Zhao and Ermon (2017), in Wasserstein form with a gradient penalty."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Kernel
from tfmcgan.noise import Seed

Score = Callable[[tf.Tensor], tf.Tensor]


class Objective(NamedTuple):
    wasserstein: tf.Tensor
    """The critic raises this and the operator lowers it."""
    penalty: tf.Tensor
    critic_loss: tf.Tensor
    """Its gradient for the operator's weights is minus that of `wasserstein`: one pass serves both."""


def spread_steps(rows: int, most: int) -> list[int]:
    """Step counts that cover 1..`most` evenly. Fixed counts keep every shape static."""
    return [most - row % most for row in range(rows)]


def rollout(kernel: Kernel, x: tf.Tensor, steps: Sequence[int], seed: Seed) -> tf.Tensor:
    """Move row i by `steps[i]` steps, differentiably, with no work on rows that have finished."""
    order = sorted(range(len(steps)), key=lambda row: -steps[row])
    x, seed = tf.gather(x, order), tf.gather(seed, order)
    finished: list[tf.Tensor] = []
    for t in range(max(steps)):
        moving = sum(count > t for count in steps)
        finished.insert(0, x[moving:])
        x, _ = kernel(x[:moving], noise.fold(seed[:moving], t))
    place = sorted(range(len(steps)), key=order.__getitem__)
    return tf.gather(tf.concat([x, *finished], 0), place)


def damped(x: tf.Tensor, share: float) -> tf.Tensor:
    """`x`, through which only a share of the gradient passes."""
    held = tf.stop_gradient(x)
    return held + share * (x - held)


def _norms(x: tf.Tensor) -> tf.Tensor:
    # The square root has no gradient at zero.
    return tf.sqrt(tf.reduce_sum(x**2, list(range(1, len(x.shape)))) + 1e-12)


def dependence(states: tf.Tensor, codes: tf.Tensor) -> tf.Tensor:
    """How alike the codes of alike states are: HSIC (Gretton et al. 2005, Equation 9) with linear kernels.

    It is large when the code follows the states' leading principal components, which a slow chain keeps.
    Each row's product with itself is left out as bias. Neither argument's scale matters.
    """

    def products(x: tf.Tensor) -> tf.Tensor:
        x = tf.reshape(x, [x.shape[0], -1])
        x -= tf.reduce_mean(x, 0)
        return tf.matmul(x, x, transpose_b=True) * (1 - tf.eye(x.shape[0]))

    alike = tf.stop_gradient(products(states))
    scale = tf.sqrt(tf.reduce_mean(alike**2)) * tf.reduce_mean(tf.math.reduce_variance(codes, 0))
    return tf.reduce_mean(alike * products(codes)) / (scale + 1e-12)


def gradient_penalty(critic: Score, real: tf.Tensor, fake: tf.Tensor, seed: Seed, slope: float) -> tf.Tensor:
    """Mean (‖∇critic‖ − slope)² between real and fake rows (Gulrajani et al. 2017, Equation 3).

    It is taken on one row for each seed, spread evenly over the fakes so that every kind is covered.
    """
    rows = seed.shape[0]
    chosen = [row * fake.shape[0] // rows for row in range(rows)]
    weight = noise.uniform(seed, [1] * (len(real.shape) - 1), real.dtype)
    real = tf.gather(real, tf.range(rows) % tf.shape(real)[0])
    between = tf.stop_gradient(weight * real + (1 - weight) * tf.gather(fake, chosen))
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(between)
        scores = critic(between)
    return tf.reduce_mean((_norms(tape.gradient(scores, between)) - slope) ** 2)


def objective(
    critic: Score,
    real: tf.Tensor,
    fake: tf.Tensor,
    seed: Seed,
    *,
    penalty_weight: float,
    slope: float,
    precise_critic: Score | None = None,
) -> Objective:
    """Score `fake` against `real`. The kinds of fake weigh in by their numbers of rows.

    The penalty is taken on `precise_critic`, the same function in a higher precision, if there is one.
    """
    scores = critic(tf.concat([real, fake], 0))
    wasserstein = tf.reduce_mean(scores[: -fake.shape[0]]) - tf.reduce_mean(scores[-fake.shape[0] :])
    penalty = gradient_penalty(precise_critic or critic, real, fake, seed, slope)
    return Objective(wasserstein, penalty, penalty_weight * penalty - wasserstein)
