"""Local Hamiltonian moves, for tempering and for targets that the learned proposal cannot cover."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info, Kernel
from tfmcgan.exact.gaussian import Gaussian
from tfmcgan.kernels import metropolis
from tfmcgan.leapfrog import Locate, Point, leapfrog
from tfmcgan.noise import Seed

LEAPFROG_STEPS = 4


def tuned(step_size: float, acceptance: float) -> float:
    """The step size to try next, to bring acceptance to 0.8."""
    return min(step_size * math.exp(2 * (acceptance - 0.8)), 100)


def hamiltonian(
    at: Locate,
    step_size: Any,
    metric: Gaussian | None = None,
    temper: Callable[[Point], Point] = lambda point: point,
) -> Kernel:
    """Exact HMC on `Point`s, for the density that `temper` makes of theirs.

    The inverse mass is the covariance of `metric`, or else the identity.
    """

    def force(point: Point) -> tf.Tensor:
        gradient = temper(point).gradient
        return tf.matmul(gradient, metric.factor, transpose_b=True) @ metric.factor if metric else gradient

    def propose(point: Point, seed: Seed) -> tuple[Point, Info]:
        momentum_seed, step_seed = noise.split(seed)
        momentum = noise.normal(momentum_seed, point.z.shape[1:], tf.float64)
        # Mostly near the full step, but down to a fiftieth of it, which gets into narrow places.
        step = step_size * tf.exp(-4 * noise.uniform(step_seed, [1], tf.float64) ** 3)
        velocity = momentum @ metric.factor if metric else momentum
        point, velocity = leapfrog(at, point, velocity, step, tf.constant(LEAPFROG_STEPS), force)
        kinetic_loss = tf.square(momentum) - tf.square(
            velocity @ metric.inverse_factor if metric else velocity
        )
        return point, Info(log_hastings=tf.reduce_sum(kinetic_loss, 1) / 2)

    return metropolis(propose, lambda point: temper(point).log_prob)
