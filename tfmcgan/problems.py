"""Built-in densities with known answers. TensorFlow loads only when one is evaluated."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import tensorflow as tf

LogProb: TypeAlias = Callable[["tf.Tensor"], "tf.Tensor"]
"""An unnormalised log density: float64 [batch, D] to [batch]."""


class Problem(NamedTuple):
    log_prob: LogProb
    start: tuple[float, ...]
    """A point from which to begin."""

    @property
    def dim(self) -> int:
        return len(self.start)


@dataclasses.dataclass(frozen=True, eq=False)
class Mixture:
    """A normalised mixture of round Gaussians in the plane. Calling it gives the log density."""

    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        import tensorflow as tf

        squared = tf.reduce_sum(tf.square(x[:, None, :] - self.means), -1)
        heights = np.log(self.weights / (2 * math.pi * self.sds**2))
        return tf.reduce_logsumexp(heights - squared / (2 * self.sds**2), -1)


def _evenly_spaced(modes: int) -> Mixture:
    angles = 2 * math.pi * np.arange(modes) / modes
    means = 5 * np.stack([np.cos(angles), np.sin(angles)], -1)
    return Mixture(np.full(modes, 1 / modes), means, np.full(modes, 0.5))


def gaussian(z: tf.Tensor) -> tf.Tensor:
    """The correlated Gaussian of Salimans, Kingma and Welling (2015). log Z = log 10π."""
    return -((z[:, 0] - z[:, 1]) ** 2) / 2 - (z[:, 0] + z[:, 1]) ** 2 / 200


# Deaths from stomach cancer, and people at risk, in twenty cities of Missouri.
_DEATHS = np.array([0, 0, 2, 0, 1, 1, 0, 2, 1, 3, 0, 1, 1, 1, 54, 0, 0, 1, 3, 0], float)
_AT_RISK = np.array(
    [1083, 855, 3461, 657, 1208, 1025, 527, 1668, 583, 582,
     917, 857, 680, 917, 53637, 874, 395, 581, 588, 383],
    float,
)  # fmt: skip


def beta_binomial(theta: tf.Tensor) -> tf.Tensor:
    """The overdispersed counts of Salimans, Kingma and Welling (2015), in (logit m, log K)."""
    import tensorflow as tf
    import tensorflow_probability as tfp

    logit_mean, log_precision = theta[:, :1], theta[:, 1:]
    precision = tf.exp(log_precision)
    # log Γ(b) − log Γ(a + b). Subtracting the two would leave only rounding error where K is large.
    difference = tfp.math.log_gamma_difference
    cities = (
        difference(_AT_RISK, precision)
        - difference(_DEATHS, precision * tf.sigmoid(logit_mean))
        - difference(_AT_RISK - _DEATHS, precision * tf.sigmoid(-logit_mean))
    )
    return tf.reduce_sum(cities, -1) + theta[:, 1] - 2 * tf.nn.softplus(theta[:, 1])


def _radius(x: tf.Tensor) -> tf.Tensor:
    # The square root has no gradient at zero.
    return (x[:, 0] ** 2 + x[:, 1] ** 2 + 1e-30) ** 0.5


def ring(x: tf.Tensor) -> tf.Tensor:
    """One ring of radius 2 (Song, Zhao and Ermon 2017)."""
    return -((_radius(x) - 2) ** 2) / 0.16


def ring5(x: tf.Tensor) -> tf.Tensor:
    """Five rings, of radius 1 to 5 (Song, Zhao and Ermon 2017)."""
    import tensorflow as tf

    return -tf.reduce_min((_radius(x)[:, None] - np.arange(1.0, 6.0)) ** 2, -1) / 0.04


def banana(x: tf.Tensor) -> tf.Tensor:
    """x₁ ~ N(0, 10²), and x₂ ~ N(0.03 (x₁² − 100), 1)."""
    return -(x[:, 0] ** 2) / 200 - (x[:, 1] - 0.03 * (x[:, 0] ** 2 - 100)) ** 2 / 2


def funnel(x: tf.Tensor) -> tf.Tensor:
    """Neal's funnel: x₁ ~ N(0, 3²), and every other coordinate is N(0, exp x₁)."""
    import tensorflow as tf

    log_variance, rest = x[:, 0], x[:, 1:]
    squared = tf.reduce_sum(tf.square(rest), -1)
    return -(log_variance**2) / 18 - (squared * tf.exp(-log_variance) + rest.shape[1] * log_variance) / 2


_UNEVEN = Mixture(
    weights=np.array([0.6, 0.3, 0.1]),
    means=np.array([[-5.0, 0.0], [4.0, 4.0], [3.0, -5.0]]),
    sds=np.array([1.0, 0.2, 0.5]),
)

PROBLEMS: dict[str, Problem] = {
    "gaussian": Problem(gaussian, (-10.0, -10.0)),
    "beta_binomial": Problem(beta_binomial, (-7.0, 6.0)),
    "ring": Problem(ring, (0.0, 0.0)),
    "ring5": Problem(ring5, (0.0, 0.0)),
    "mog2": Problem(_evenly_spaced(2), (0.0, 0.0)),
    "mog6": Problem(_evenly_spaced(6), (0.0, 0.0)),
    "uneven_mixture": Problem(_UNEVEN, (0.0, 0.0)),
    "banana": Problem(banana, (0.0, 0.0)),
    "funnel": Problem(funnel, (0.0,) * 10),
}
