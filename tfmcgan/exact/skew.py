"""A latent step that follows the skew of a nearly Gaussian target, without the target's gradient.

The force that the Gaussian leaves unexplained is fitted as a quadratic by least squares. A step is then the
Gaussian's own Hamiltonian flow, a rotation of (z, v), broken by two kicks of that force. Each kick is an
additive coupling, so the step is reversible and preserves volume whatever the fit.
"""

import math

import numpy as np
import tensorflow as tf

MAX_DIM = 32
"""The fit has dim³ weights. Beyond this it would need more samples, and cost more than most targets."""
_REACH = 5.0
"""The force stops growing this many sds out, where it has no samples to go by."""


def weights_shape(dim: int) -> tuple[int, int]:
    return (dim + 1) ** 2, dim


def _products(z: tf.Tensor) -> tf.Tensor:
    terms = tf.pad(tf.clip_by_value(z, -_REACH, _REACH), [[0, 0], [0, 1]], constant_values=1)
    return tf.reshape(terms[:, :, None] * terms[:, None, :], [-1, terms.shape[1] ** 2])


def fit_force(z: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Weights for ∇ log p(z) + z, from whitened points and the gradients there."""
    distinct = np.flatnonzero(np.tri(z.shape[1] + 1))
    products = _products(z).numpy()[:, distinct]
    weights = np.zeros(weights_shape(z.shape[1]))
    # The ridge is one sample's worth.
    weights[distinct] = np.linalg.solve(
        products.T @ products + np.eye(len(distinct)), products.T @ (gradients + z)
    )
    return weights


def rotate(z: tf.Tensor, v: tf.Tensor, angle: float) -> tuple[tf.Tensor, tf.Tensor]:
    """The Hamiltonian flow of a standard normal z with momentum v, for a time of `angle`."""
    return math.cos(angle) * z + math.sin(angle) * v, math.cos(angle) * v - math.sin(angle) * z


def rotate_with_kicks(
    z: tf.Tensor, v: tf.Tensor, angle: float, weights: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """`rotate`, for the target whose remaining force `weights` holds."""
    # Along a rotation, a cubic potential changes at frequencies 1 and 3. Kicks at these two times from
    # the middle, of this strength, integrate both exactly: they are Gauss's two-point rule in sin t.
    offset = math.asin(math.sin(angle / 2) / math.sqrt(3))
    strength = math.sin(angle / 2) / math.cos(offset)
    for turn in (angle / 2 - offset, 2 * offset):
        z, v = rotate(z, v, turn)
        v += strength * tf.cast(_products(tf.cast(z, weights.dtype)) @ weights, v.dtype)
    return rotate(z, v, angle / 2 - offset)
