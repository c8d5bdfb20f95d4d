"""Random numbers from one seed for each row, so that no chain depends on its neighbours in a batch.

This is SplitMix64 (Steele, Lea and Flood 2014) used as a counter-based hash. TensorFlow's own
generators take one seed for a whole tensor, and draw other numbers under XLA than without it.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

Seed: TypeAlias = tf.Tensor
"""A 64-bit integer for each row: shape [batch]."""

_VALUE_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_STREAM_STRIDE = np.uint64(0xD1B54A32D192ED03)


def _unsigned(value: Any) -> tf.Tensor:
    return tf.cast(value if tf.is_tensor(value) else np.asarray(value).astype(np.uint64), tf.uint64)


def _mix(z: tf.Tensor) -> tf.Tensor:
    def fold_in_high_bits(z: tf.Tensor, shift: int) -> tf.Tensor:
        return tf.bitwise.bitwise_xor(z, tf.bitwise.right_shift(z, np.uint64(shift)))

    z = fold_in_high_bits(z, 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = fold_in_high_bits(z, 27) * np.uint64(0x94D049BB133111EB)
    return fold_in_high_bits(z, 31)


def advance(seed: Seed, count: Any) -> Seed:
    """`advance(fold(seed, i), n)` is `fold(seed, i + n)`, without hashing again."""
    return seed + _unsigned(count) * _STREAM_STRIDE


def fold(seed: Any, index: Any) -> Seed:
    """The `index`-th independent seed that derives from `seed`. The two broadcast."""
    return advance(_mix(_unsigned(seed) + _VALUE_STRIDE), index)


def split(seed: Seed, count: int = 2) -> list[Seed]:
    """Independent seeds, one for each use. Do not draw from `seed` itself as well."""
    return [fold(seed, index) for index in range(count)]


def row_seeds(seed: Any, rows: Any) -> Seed:
    """Seeds for a batch of `rows` chains, from one integer."""
    return fold(seed, tf.range(rows))


def uniform(seed: Seed, shape: Sequence[int] = (), dtype: tf.DType = tf.float32) -> tf.Tensor:
    """Draws of shape [batch, *shape], strictly between 0 and 1."""
    counters = np.arange(1, math.prod(shape) + 1, dtype=np.uint64) * _VALUE_STRIDE
    bits = _mix(_unsigned(seed)[:, None] + counters)
    # One bit fewer than the significand holds, so that the half added below is exact.
    kept = np.finfo(tf.as_dtype(dtype).as_numpy_dtype).nmant
    whole = tf.bitwise.right_shift(bits, np.uint64(64 - kept))
    whole = tf.cast(whole, tf.int32 if kept < 32 else tf.int64)
    return tf.reshape((tf.cast(whole, dtype) + 0.5) * 2.0**-kept, [-1, *shape])


def normal(seed: Seed, shape: Sequence[int] = (), dtype: tf.DType = tf.float32) -> tf.Tensor:
    """Standard normal draws of shape [batch, *shape]."""
    return tf.math.ndtri(uniform(seed, shape, dtype))


def draw(distribution: Any, seed: Seed) -> tf.Tensor:
    """One draw for each row from a TFP distribution of independent scalars, through its inverse CDF."""
    return distribution.quantile(uniform(seed, distribution.batch_shape.as_list(), distribution.dtype))
