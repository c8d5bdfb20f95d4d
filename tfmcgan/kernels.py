"""Wrappers that make kernels from kernels."""

import tensorflow as tf

from tfmcgan.chain import Info, Kernel
from tfmcgan.noise import Seed


def clamp(kernel: Kernel, values: tf.Tensor, mask: tf.Tensor) -> Kernel:
    """Hold the state at `values` wherever `mask` is 1, and let `kernel` move the rest."""
    known = tf.cast(mask, tf.float32) > 0.5

    def clamped(x: tf.Tensor, seed: Seed) -> tuple[tf.Tensor, Info]:
        moved, info = kernel(x, seed)
        return tf.where(known, tf.cast(values, moved.dtype), moved), info

    return clamped
