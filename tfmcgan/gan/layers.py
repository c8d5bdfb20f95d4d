"""The layers that operators and critics are built from."""

import contextvars
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

Statistics: TypeAlias = dict["Normalise", tuple[tf.Tensor, tf.Tensor]]

_LEAK = 0.2
_CORNERS = list(itertools.product((0, 1), repeat=2))
_measured: contextvars.ContextVar[Statistics | None] = contextvars.ContextVar("measured", default=None)


@contextmanager
def batch_statistics() -> Iterator[Statistics]:
    """Within this block, each `Normalise` layer measures its first batch and keeps to those statistics."""
    measured: Statistics = {}
    token = _measured.set(measured)
    try:
        yield measured
    finally:
        _measured.reset(token)


class Normalise(keras.layers.Layer):
    """Batch normalisation in which all steps of a rollout share the statistics of the first.

    The usual kind measures each step afresh, so that training sees a different map at each step and no
    one set of stored statistics matches them all. This kind trains the kernel that is used afterwards.
    """

    def __init__(self, learned: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self.learned = learned

    def build(self, shape: tuple[int, ...]) -> None:
        def weight(name: str, initializer: str, **options: Any) -> Any:
            return self.add_weight(shape[-1:], initializer, name=name, autocast=False, **options)

        self.scale = weight("scale", "ones", trainable=False, aggregation="mean")
        self.shift = weight("shift", "zeros", trainable=False, aggregation="mean")
        self.gain = weight("gain", "ones") if self.learned else 1.0
        self.bias = weight("bias", "zeros") if self.learned else 0.0

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x, measured = tf.cast(x, tf.float32), _measured.get()
        if measured is not None and self not in measured:
            mean, variance = tf.nn.moments(tf.reshape(x, [-1, x.shape[-1]]), [0])
            scale = self.gain * tf.math.rsqrt(variance + 1e-4)
            measured[self] = scale, self.bias - mean * scale
        scale, shift = (self.scale, self.shift) if measured is None else measured[self]
        return tf.cast(x * scale + shift, self.compute_dtype)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def store(self, scale: tf.Tensor, shift: tf.Tensor) -> None:
        self.scale.assign(scale)
        self.shift.assign(shift)


class Affine(keras.layers.Dense):
    """A dense layer that TensorFlow cannot fuse with its bias: the fused kernel is slow on a single chain."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        product = tf.matmul(x, self.kernel)
        return tf.ensure_shape(product, product.shape) + self.bias


class Leaky(keras.layers.Layer):
    """Leaky ReLU, with no second derivative. The stock one sends the penalty's zeros through every layer."""

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.where(x > 0, x, _LEAK * x) if training else tf.nn.leaky_relu(x, _LEAK)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


def _as_matrix(kernel: tf.Tensor, stride: int) -> tf.Tensor:
    """A kernel of side 2 × stride, with rows in the order corner, place in the block, channel."""
    blocks = tf.reshape(kernel, [2, stride, 2, stride, *kernel.shape[2:]])
    return tf.reshape(tf.transpose(blocks, [0, 2, 1, 3, 4, 5]), [-1, kernel.shape[-1]])


class Down(keras.layers.Conv2D):
    """A strided convolution whose patches overlap by half. The sides must be multiples of the stride.

    In training it is one matrix product, whose gradients XLA runs far faster on a CPU than a convolution's.
    """

    def __init__(self, maps: int, stride: int = 2, **options: Any) -> None:
        super().__init__(maps, 2 * stride, stride, "same", **options)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return super().call(x)
        stride = self.strides[0]
        height, width = (side // stride for side in x.shape[1:3])
        margin = [stride // 2] * 2
        blocks = tf.nn.space_to_depth(tf.pad(x, [[0, 0], margin, margin, [0, 0]]), stride)
        patches = tf.concat([blocks[:, i : i + height, j : j + width] for i, j in _CORNERS], -1)
        y = tf.reshape(patches, [-1, patches.shape[-1]]) @ _as_matrix(self.kernel, stride)
        return tf.reshape(y + self.bias if self.use_bias else y, [-1, height, width, self.filters])


class Up(keras.layers.Conv2DTranspose):
    """The transpose of `Down` with stride 2, and like it one matrix product in training."""

    def __init__(self, maps: int, **options: Any) -> None:
        super().__init__(maps, 4, 2, "same", **options)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return super().call(x)
        _, height, width, maps = x.shape
        patches = tf.matmul(tf.reshape(x, [-1, maps]), _as_matrix(self.kernel, 2), transpose_b=True)
        corners = tf.split(tf.reshape(patches, [-1, height, width, 16 * self.filters]), 4, -1)
        blocks = tf.add_n(
            [
                tf.pad(corner, [[0, 0], [i, 1 - i], [j, 1 - j], [0, 0]])
                for corner, (i, j) in zip(corners, _CORNERS, strict=True)
            ]
        )
        y = tf.nn.depth_to_space(blocks, 2)[:, 1:-1, 1:-1]
        return y + self.bias if self.use_bias else y


class DenseOverMaps(keras.layers.Layer):
    """A dense layer on feature maps. Its kernel keeps places and maps apart, as axes for `Shampoo`."""

    def __init__(self, units: int, kernel_initializer: Any, **options: Any) -> None:
        super().__init__(**options)
        self.units, self._initializer = units, kernel_initializer

    def build(self, shape: tuple[int, ...]) -> None:
        _, height, width, maps = shape

        def as_dense(shape: tuple[int, ...], dtype: str) -> tf.Tensor:
            return tf.reshape(self._initializer((height * width * maps, self.units), dtype), shape)

        self.kernel = self.add_weight((height * width, maps, self.units), as_dense, name="kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        kernel = tf.reshape(self.kernel, [-1, self.units])
        return tf.reshape(x, [-1, kernel.shape[0]]) @ kernel + self.bias

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], self.units


class Builder:
    """Applies new layers with one precision, and with weights that depend on `seed` alone."""

    def __init__(self, seed: int, precision: str) -> None:
        self._seeds, self._precision = np.random.default_rng(seed % 2**64), precision

    def __call__(self, kind: type, x: Any, *arguments: Any, **options: Any) -> Any:
        if kind in (keras.layers.Dense, Affine, Down, Up, DenseOverMaps):
            options["kernel_initializer"] = keras.initializers.GlorotUniform(int(self._seeds.integers(2**31)))
        return kind(*arguments, dtype=self._precision, **options)(x)

    def padded(self, x: Any, multiple: int) -> Any:
        """Images with zeros added below and to the right, up to a multiple of each side."""
        extra = [(0, -side % multiple) for side in x.shape[1:3]]
        return self(keras.layers.ZeroPadding2D, x, extra) if np.any(extra) else x
