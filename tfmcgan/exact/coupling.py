"""An invertible map between the target's space and a latent one, with its Jacobian."""

import itertools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_DEPTH = 6
_MAX_LOG_SCALE = 8.0


def _masks(dim: int) -> np.ndarray:
    """[layer, coordinate]: 1 where the layer moves the coordinate, and 0 where it reads it.

    Each coordinate moves in its own three layers of six. So among any 20 neighbouring coordinates,
    each is moved at least once as a function of each other one.
    """
    codes = [code for code in itertools.product((0, 1), repeat=_DEPTH) if sum(code) == _DEPTH // 2]
    # Complementary codes come together, and those that alternate most come first.
    codes = sorted((code for code in codes if code[0]), key=lambda code: -np.abs(np.diff(code)).sum())
    paired = np.array([[code, 1 - np.array(code)] for code in codes]).reshape(-1, _DEPTH)
    return paired[np.arange(dim) % len(paired)].T.astype(np.float32)


class Couplings(keras.layers.Layer):
    """Affine coupling layers (Dinh, Sohl-Dickstein and Bengio 2017). They start as the identity.

    The networks run in float32, and the shifts and scalings in the input's own type. A layer sees the
    same input in both directions, so float64 states invert to float64 precision.
    """

    def __init__(self, dim: int, width: int, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.masks = _masks(dim)
        generator = np.random.default_rng(seed)

        # One variable holds all six layers: tracing an optimiser costs time for each variable.
        def stacked(name: str, *shape: int, sd: float = 0.0) -> keras.Variable:
            values = sd * generator.normal(size=(_DEPTH, *shape))
            return self.add_weight(values.shape, lambda *_, **__: values.astype(np.float32), name=name)

        self.first = stacked("first", dim, width, sd=(2 / dim) ** 0.5)
        self.second = stacked("second", width, width, sd=(2 / width) ** 0.5)
        self.hidden_biases = stacked("hidden_biases", 2, width, sd=0.5)
        self.last = stacked("last", width, 2 * dim)
        # A linear path, so that a trend such as a funnel's continues beyond the training samples.
        self.direct = stacked("direct", dim, 2 * dim)
        self.last_bias = stacked("last_bias", 2 * dim)
        self.built = True

    def _apply(self, x: tf.Tensor, inverse: bool) -> tuple[tf.Tensor, tf.Tensor]:
        stacks = [tf.constant(self.masks), *map(tf.convert_to_tensor, self.weights)]

        def layer(index: tf.Tensor, x: tf.Tensor, log_jacobian: tf.Tensor) -> tuple[tf.Tensor, ...]:
            moves, first, second, hidden_biases, last, direct, last_bias = (
                stack[_DEPTH - 1 - index if inverse else index] for stack in stacks
            )
            first_bias, second_bias = tf.unstack(hidden_biases)
            held = tf.cast(x, tf.float32) * (1 - moves)
            hidden = tf.nn.relu(tf.nn.relu(held @ first + first_bias) @ second + second_bias)
            shift, log_scale = tf.split(hidden @ last + held @ direct + last_bias, 2, axis=1)
            shift = tf.cast(shift * moves, x.dtype)
            log_scale = tf.cast(tf.clip_by_value(log_scale, -_MAX_LOG_SCALE, _MAX_LOG_SCALE) * moves, x.dtype)
            x = (x - shift) * tf.exp(-log_scale) if inverse else x * tf.exp(log_scale) + shift
            return index + 1, x, log_jacobian + tf.reduce_sum(log_scale, 1)

        # A loop compiles in two thirds of the time that six copies of the layer take.
        start = (0, x, tf.zeros_like(x[:, 0]))
        return tuple(tf.while_loop(lambda *_: True, layer, start, maximum_iterations=_DEPTH)[1:])

    def encode(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The latent z of each row, and log |det ∂x/∂z|."""
        return self._apply(x, inverse=True)

    def decode(self, z: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The x of each latent row, and log |det ∂x/∂z|."""
        return self._apply(z, inverse=False)
