"""A measure of sample quality that is cheap enough for every epoch, and needs no labels."""

import math
from typing import Any

import keras
import tensorflow as tf

from tfmcgan.features import RANDOM_FEATURES, convolutional_features, fourier_features


def _features(x: tf.Tensor) -> tf.Tensor:
    """Of images in 0..1, or of standardised vectors, which lie √(2d) apart."""
    return convolutional_features(x) if len(x.shape) == 4 else fourier_features(x, math.sqrt(2 * x.shape[1]))


class FeatureDistance(keras.metrics.Metric):
    """The Fréchet distance between real and fake states in each random feature alone, averaged.

    Each is in units of the feature's variance, so 0 is a perfect match and a constant output scores over 0.5.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.count = self.add_variable((), "zeros", name="count")
        self.sums = self.add_variable((2, 2, RANDOM_FEATURES), "zeros", name="sums")

    def update_state(self, real: tf.Tensor, fake: tf.Tensor) -> None:
        features = tf.stack(tf.split(_features(tf.concat([real, fake], 0)), 2))
        self.count.assign_add(tf.cast(tf.shape(real)[0], tf.float32))
        self.sums.assign_add(tf.reduce_sum([features, features**2], 2))

    def result(self) -> tf.Tensor:
        mean, square = tf.unstack(self.sums / tf.maximum(self.count, 1.0))
        sd = tf.sqrt(tf.maximum(square - mean**2, 0))
        variance = tf.reduce_mean(sd**2, 0)
        gaps = (mean[0] - mean[1]) ** 2 + (sd[0] - sd[1]) ** 2
        # A feature that hardly varies must not be blown up.
        return tf.reduce_mean(gaps / (variance + 1e-3 * tf.reduce_mean(variance) + 1e-12))
