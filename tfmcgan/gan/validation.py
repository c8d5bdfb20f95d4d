"""A measure of sample quality that is cheap enough for every epoch, and needs no labels."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_MAPS = 32
_PROJECTIONS = 192


def _features(x: tf.Tensor) -> tf.Tensor:
    """Fixed random features of images in 0..1, or of standardised vectors."""
    rng = np.random.default_rng(0)
    textures = []
    if len(x.shape) == 4:
        for size in (3, 5):
            kernel = rng.normal(size=(size, size, x.shape[-1], _MAPS)) / size
            # Filters that sum to zero answer to edges, so blur shows.
            kernel[..., ::2] -= kernel[..., ::2].mean(axis=(0, 1))
            x = tf.nn.relu(tf.nn.conv2d(x, kernel.astype(np.float32), 2, "SAME"))
            textures.append(tf.reduce_mean(x, (1, 2)))
        x = tf.nn.avg_pool2d(x, *[math.ceil(max(x.shape[1:3]) / 8)] * 2, "SAME")
    width = math.prod(x.shape[1:])
    projection = (rng.normal(size=(width, _PROJECTIONS)) / math.sqrt(width)).astype(np.float32)
    projected = tf.reshape(x, [-1, width]) @ projection
    if textures:
        return tf.concat([*textures, projected], 1)
    # Random Fourier features (Rahimi and Recht 2007): two moments of the vectors themselves tell too little.
    return tf.cos(projected * np.resize([1, 2, 4], _PROJECTIONS) + rng.uniform(0, 2 * np.pi, _PROJECTIONS))


class FeatureDistance(keras.metrics.Metric):
    """The Fréchet distance between real and fake states in each random feature alone, averaged.

    Each is in units of the feature's variance, so 0 is a perfect match and a constant output scores over 0.5.
    """

    def __init__(self, shape: Sequence[int], **options: Any) -> None:
        super().__init__(**options)
        width = _PROJECTIONS + 2 * _MAPS * (len(shape) == 3)
        self.count = self.add_variable((), "zeros", name="count")
        self.sums = self.add_variable((2, 2, width), "zeros", name="sums")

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
