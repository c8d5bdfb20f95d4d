"""The learned proposal: into the latent space, one Gaussian step there, and out again."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info
from tfmcgan.exact.coupling import Couplings
from tfmcgan.exact.gaussian import Gaussian
from tfmcgan.exact.skew import rotate, rotate_with_kicks
from tfmcgan.noise import Seed

_SHARES = np.array([0.95, 0.03, 0.02])
"""How often a step takes each of `_widths`."""


class Position(NamedTuple):
    """A state with its latent image, carried along so that a step needs one pass through the network."""

    x: tf.Tensor
    latent: tf.Tensor
    log_volume: tf.Tensor
    """log |det ∂x/∂latent|, up to a constant, plus the log density of any padding."""


def padded_dim(dim: int) -> int:
    """A coupling needs two coordinates, so a lone one gets an auxiliary standard normal beside it."""
    return max(dim, 2)


def pad(white: tf.Tensor, seed: Seed) -> tf.Tensor:
    """Append the auxiliary coordinate, if there is one."""
    missing = padded_dim(white.shape[1]) - white.shape[1]
    return tf.concat([white, noise.normal(seed, [missing], white.dtype)], 1) if missing else white


def _widths(dim: int) -> np.ndarray:
    """A few steps are wider than the rest, so that a chain does not stick in a tail that training missed.

    A Gaussian's radius varies by 1/√(2 dim) of itself, so in many dimensions a tail is not much farther out.
    """
    return np.array([1.0, 1.5, 3.0]) ** (2 / dim) ** 0.5


def _innovation_log_prob(v: tf.Tensor) -> tf.Tensor:
    widths = _widths(v.shape[1])
    heights = np.log(_SHARES) - v.shape[1] * np.log(widths)
    return tf.reduce_logsumexp(heights - tf.reduce_sum(v * v, 1, keepdims=True) / (2 * widths**2), 1)


@dataclasses.dataclass(frozen=True)
class Proposal:
    """A kernel on `Position`s. Without `couplings`, the latent space is the whitened one."""

    whitening: Gaussian
    couplings: Couplings | None
    angle: float
    """How far a step turns the latent state towards fresh noise. π/2 gives an independent proposal."""
    force: tf.Tensor | None = None
    """Weights from `fit_force`."""

    def _position(self, x: tf.Tensor, white: tf.Tensor, latent: tf.Tensor, log_jacobian: Any) -> Position:
        return Position(x, latent, log_jacobian - tf.reduce_sum(tf.square(white[:, x.shape[1] :]), 1) / 2)

    def encode(self, x: tf.Tensor, seed: Seed) -> Position:
        """Find the latent image of each row of `x`."""
        white = pad(self.whitening.whiten(x), seed)
        latent, log_jacobian = self.couplings.encode(white) if self.couplings else (white, 0.0)
        return self._position(x, white, latent, log_jacobian)

    def decode(self, latent: tf.Tensor) -> Position:
        """Find the state whose image is each row of `latent`."""
        white, log_jacobian = self.couplings.decode(latent) if self.couplings else (latent, 0.0)
        x = self.whitening.colour(white[:, : self.whitening.mean.shape[0]])
        return self._position(x, white, latent, log_jacobian)

    def __call__(self, here: Position, seed: Seed) -> tuple[Position, Info]:
        width_seed, innovation_seed = noise.split(seed)
        widths = _widths(here.latent.shape[1])
        beyond = noise.uniform(width_seed, [1], tf.float64) > np.cumsum(_SHARES)[:-1]
        width = widths[0] + tf.reduce_sum(tf.cast(beyond, tf.float64) * np.diff(widths), 1, keepdims=True)
        innovation = width * noise.normal(innovation_seed, here.latent.shape[1:], tf.float64)
        # Minus `reverse` is the innovation that would lead back.
        if self.force is None:
            latent, reverse = rotate(here.latent, innovation, self.angle)
        else:
            latent, reverse = rotate_with_kicks(here.latent, innovation, self.angle, self.force)
        there = self.decode(latent)
        log_hastings = _innovation_log_prob(reverse) - _innovation_log_prob(innovation)
        return there, Info(log_hastings=log_hastings + there.log_volume - here.log_volume)
