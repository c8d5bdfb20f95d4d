"""Finding the target's place and scale, by a deterministic Gaussian fit, before stochastic training."""

import numpy as np
import scipy.linalg
import scipy.optimize
import tensorflow as tf

from tfmcgan.errors import UserError
from tfmcgan.targets import Target
from tfmcgan.vi.gaussian import Gaussian, GaussianStart, standard_log_prob

_ROUNDS = 40
_ITERATIONS = 20
_SETTLED = 1e-2
"""Nats. Training does the rest."""
_WIDEST = 60.0
"""A log scale that only an improper density reaches."""


def _balanced_noise(dim: int, full_covariance: bool, seed: int) -> np.ndarray:
    """Draws with exactly the moments of N(0, I), which makes the fit exact for a Gaussian target."""
    half = np.random.default_rng(seed).normal(size=(max(256, 8 * dim) if full_covariance else 32, dim))
    if full_covariance:
        half = scipy.linalg.polar(half)[0]
    half /= np.sqrt(np.mean(half**2, axis=0))
    return np.concatenate([half, -half])


def warm_start(start: GaussianStart, target: Target, seed: int) -> None:
    """Maximise the Gaussian bound on fixed noise with L-BFGS. The mode would not do: a funnel has none.

    Each round works in the units of the last round's answer, which undoes any bad conditioning.
    """
    u = tf.constant(_balanced_noise(target.dim, start.full_covariance, seed))
    weights = [weight.value for weight in start.trainable_weights]
    sizes = [weight.shape.num_elements() for weight in weights]

    @tf.function(jit_compile=target.compilable, autograph=False)
    def loss_and_gradient(flat: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        for weight, values in zip(weights, tf.split(flat, sizes), strict=True):
            weight.assign(tf.reshape(values, weight.shape))
        with tf.GradientTape() as tape:
            gaussian = start.gaussian()
            log_ratio = target.log_prob(gaussian.position(u)) - standard_log_prob(u)
            loss = -tf.reduce_mean(log_ratio) - tf.reduce_sum(gaussian.log_scale)
        return loss, tf.concat([tf.reshape(part, [-1]) for part in tape.gradient(loss, weights)], 0)

    def evaluate(flat: np.ndarray, otherwise: float = np.inf) -> tuple[float, np.ndarray]:
        loss, gradient = (value.numpy() for value in loss_and_gradient(tf.constant(flat)))
        return (
            (loss, gradient) if np.isfinite(loss) and np.isfinite(gradient).all() else (otherwise, 0 * flat)
        )

    here = np.zeros(sum(sizes))

    def loss_at_scale(log_scale: float) -> float:
        start.place(Gaussian(target.start, np.full(target.dim, log_scale)))
        return evaluate(here)[0]

    loss = loss_at_scale(min(map(float, range(0, -20, -2)), key=loss_at_scale))
    if not np.isfinite(loss):
        raise UserError(f"{target.name} is not finite on every side of the start: move it, or use a bijector")
    for _ in range(_ROUNDS):
        # The line search backs away from a finite value, but stops dead at an infinite one.
        wall = loss + abs(loss) + 1
        best = scipy.optimize.minimize(
            evaluate, here, (wall,), "L-BFGS-B", jac=True, options={"maxiter": _ITERATIONS, "ftol": 1e-13}
        )
        gain = loss - (loss := evaluate(best.x)[0])
        start.place(start.gaussian())
        if (widest := np.max(start.frame_log_scale)) > _WIDEST or np.isnan(widest):
            raise UserError(f"{target.name} has no finite integral: is a prior missing, or the sign wrong?")
        if gain < _SETTLED:
            break
