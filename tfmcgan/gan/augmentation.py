"""Differentiable augmentation (Zhao et al. 2020): it keeps the critic from memorising a small data set."""

import tensorflow as tf

from tfmcgan import noise
from tfmcgan.noise import Seed

_CHANCE = 0.5
"""Augmenting every image hides where things are, and slows learning severalfold."""
_SHIFT_SHARE = 1 / 8
_CUT_SHARE = 1 / 3


def _shifts(side: int, chance: tf.Tensor) -> tf.Tensor:
    """Matrices that move an axis by whole pixels. Unlike a gather's, their gradient is fast."""
    reach = int(side * _SHIFT_SHARE)
    offset = tf.cast(chance * (2 * reach + 1), tf.int32) - reach
    return tf.one_hot(tf.range(side) + offset[:, None], side)


def _inside_cut(side: int, chance: tf.Tensor) -> tf.Tensor:
    return tf.abs((tf.range(side, dtype=tf.float32) + 0.5) / side - chance[:, None]) < _CUT_SHARE / 2


def augment(images: tf.Tensor, seed: Seed) -> tf.Tensor:
    """Shift some images, and blank a rectangle in them. Real and fake ones must get the same treatment."""
    _, height, width, _ = images.shape
    down, across, cut_down, cut_across, chance = tf.unstack(noise.uniform(seed, [5]), axis=1)
    moved = tf.einsum("bij,bjwc->biwc", _shifts(height, down), images)
    moved = tf.einsum("bij,bhjc->bhic", _shifts(width, across), moved)
    cut = _inside_cut(height, cut_down)[:, :, None] & _inside_cut(width, cut_across)[:, None, :]
    return tf.where(chance[:, None, None, None] < _CHANCE, tf.where(cut[..., None], 0.0, moved), images)
