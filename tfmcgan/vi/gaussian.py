"""The Gaussian q₀ that every chain starts from."""

import math
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf


def standard_log_prob(u: tf.Tensor) -> tf.Tensor:
    """log N(u; 0, I) of each row."""
    return -(tf.reduce_sum(tf.square(u), -1) + u.shape[-1] * math.log(2 * math.pi)) / 2


class Gaussian(NamedTuple):
    """z = loc + (u ⊙ exp(log_scale)) @ mixing for standard normal u.

    `loc` and `log_scale` are [D], or [batch, D] for a Gaussian in each row. `mixing` is a [D, D] triangle
    with ones on its diagonal, so that it changes no volume, or None for a diagonal covariance.
    """

    loc: tf.Tensor
    log_scale: tf.Tensor
    mixing: tf.Tensor | None = None

    def position(self, u: tf.Tensor) -> tf.Tensor:
        spread = u * tf.exp(self.log_scale)
        return self.loc + (spread if self.mixing is None else spread @ self.mixing)


class GaussianStart(keras.layers.Layer):
    """A learned Gaussian. Its weights are in units of a fixed frame, so one rate suits any target."""

    def __init__(self, dim: int, full_covariance: bool, **kwargs: Any) -> None:
        super().__init__(dtype="float64", **kwargs)
        self.dim, self.full_covariance = dim, full_covariance
        self.frame_loc = self.add_weight((dim,), "zeros", trainable=False)
        self.frame_log_scale = self.add_weight((dim,), "zeros", trainable=False)
        self.shift = self.add_weight((dim,), "zeros")
        self.log_stretch = self.add_weight((dim,), "zeros")
        if full_covariance:
            self.frame_mixing = self.add_weight((dim, dim), "identity", trainable=False)
            self.shear = self.add_weight((dim, dim), "zeros")
        self.built = True

    def gaussian(self) -> Gaussian:
        """The distribution that the weights now describe."""
        log_scale = self.frame_log_scale + self.log_stretch
        frame = Gaussian(self.frame_loc, self.frame_log_scale, None)
        if not self.full_covariance:
            return Gaussian(frame.position(self.shift), log_scale)
        frame = frame._replace(mixing=self.frame_mixing.value)
        scale = tf.exp(self.frame_log_scale)
        # Dividing by √D keeps a step in every entry from adding up to a large step in the covariance.
        above = np.triu(np.ones((self.dim, self.dim)), 1) / math.sqrt(self.dim)
        shear = np.eye(self.dim) + self.shear * above * scale / scale[:, None]
        return Gaussian(frame.position(self.shift[None])[0], log_scale, shear @ frame.mixing)

    def place(self, gaussian: Gaussian) -> None:
        """Become `gaussian`, and measure later steps in its units."""
        self.frame_loc.assign(gaussian.loc)
        self.frame_log_scale.assign(gaussian.log_scale)
        zeroed = [self.shift, self.log_stretch]
        if self.full_covariance:
            self.frame_mixing.assign(np.eye(self.dim) if gaussian.mixing is None else gaussian.mixing)
            zeroed.append(self.shear)
        for weight in zeroed:
            weight.assign(np.zeros(weight.shape))
