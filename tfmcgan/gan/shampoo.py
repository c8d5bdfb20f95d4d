"""Shampoo (Gupta, Koren and Singer 2018), in matrix products alone so that XLA compiles it anywhere."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

_LONGEST_AXIS = 128
_STATISTICS_EVERY = 10
_STATISTICS_DECAY = 0.9
_DAMPING = 0.03
_CENTRING = 0.95


def _square_roots(matrix: tf.Tensor, iterations: int) -> tuple[tf.Tensor, tf.Tensor]:
    """A^½ and A^−½, for eigenvalues in (0, 1], by Newton–Schulz (Higham 2008, Equation 6.35)."""
    identity = tf.eye(matrix.shape[0])

    def refine(root: tf.Tensor, inverse: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        correction = 1.5 * identity - 0.5 * inverse @ root
        return root @ correction, correction @ inverse

    return tf.while_loop(lambda *_: True, refine, (matrix, identity), maximum_iterations=iterations)


@tf.function(autograph=False)
def inverse_root(statistics: tf.Tensor, fourth: bool) -> tf.Tensor:
    """(S + damping)^−½ or ^−¼, up to a factor. The damping is a share of S's mean eigenvalue."""
    size = statistics.shape[0]
    damped = statistics / (tf.linalg.trace(statistics) / size + 1e-30) + _DAMPING * tf.eye(size)
    # Each iteration lifts the smallest eigenvalue, which is at least damping / size, by 2.25.
    iterations = math.ceil(math.log(size / _DAMPING, 2.25))
    root, inverse = _square_roots(damped / tf.norm(damped), iterations + 1)
    if fourth:
        _, inverse = _square_roots(root, iterations // 2 + 2)
    return inverse / (tf.linalg.trace(inverse) / size)


def _axes(shape: Sequence[int]) -> list[int]:
    """The shape under which a weight is preconditioned. A convolution's window is one axis."""
    return [shape[0] * shape[1], *shape[2:]] if len(shape) == 4 else list(shape)


def _along(axis: int, matrix: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Multiply by a symmetric matrix along one axis."""
    size, after = x.shape[axis], math.prod(x.shape[axis + 1 :])
    if after == 1:
        return tf.reshape(tf.reshape(x, [-1, size]) @ matrix, x.shape)
    return tf.reshape(matrix @ tf.reshape(x, [-1, size, after] if axis else [size, after]), x.shape)


@keras.saving.register_keras_serializable("tfmcgan")
class Shampoo(keras.optimizers.Optimizer):
    """Decorrelates each gradient along its axes of at most 128, and normalises it.

    A matrix is scaled as a whole, which keeps its direction. A vector is scaled as RMSprop does.
    After `full_steps`, steps shrink as 1/√t: at their early size, a long run's critic drowns in their noise.
    """

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        beta_2: float = 0.99,
        full_steps: int = 4000,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self.beta_2, self.full_steps = beta_2, full_steps

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._squares = [
            self.add_variable(variable.shape if len(variable.shape) < 2 else (), name="squares")
            for variable in variables
        ]
        self._factors = [
            [
                (
                    axis,
                    self.add_variable((size, size), name="statistics"),
                    self.add_variable((size, size), name="root"),
                )
                for axis, size in enumerate(_axes(variable.shape))
                if len(variable.shape) > 1 and 1 < size <= _LONGEST_AXIS and variable.shape[-1] > 1
            ]
            for variable in variables
        ]

    def _root(self, gradient: tf.Tensor, axis: int, statistics: Any, root: Any, fourth: bool) -> tf.Tensor:
        """One axis's preconditioner. It changes slowly, and a larger one is refreshed less often."""
        step, size = tf.convert_to_tensor(self.iterations), gradient.shape[axis]
        root_every = _STATISTICS_EVERY * max(2, size // 50)

        def gather() -> tuple[tf.Tensor, tf.Tensor]:
            others = [other for other in range(len(gradient.shape)) if other != axis]
            gathered = _STATISTICS_DECAY * statistics + tf.tensordot(gradient, gradient, [others, others])
            due = step % root_every == 0
            return gathered, tf.cond(due, lambda: inverse_root(gathered, fourth), lambda: tf.identity(root))

        gathered, current = tf.cond(
            step % _STATISTICS_EVERY == 0, gather, lambda: (tf.identity(statistics), tf.identity(root))
        )
        self.assign(statistics, gathered)
        self.assign(root, current)
        return current

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        direction = gradient = tf.reshape(gradient, _axes(variable.shape))
        factors = self._factors[index]
        if len(gradient.shape) == 2 and gradient.shape[0] > _LONGEST_AXIS:
            # Positive inputs correlate mostly through their mean, which is cheap to take out.
            direction -= _CENTRING * tf.reduce_mean(gradient, 0)
        for axis, statistics, root in factors:
            # Several axes share the work of whitening that a lone one does alone.
            direction = _along(
                axis, self._root(gradient, axis, statistics, root, len(factors) > 1), direction
            )
        direction = tf.reshape(direction, variable.shape)
        done = tf.cast(self.iterations + 1, tf.float32)
        # Equal weights until there are enough steps for the decay, in place of Adam's bias correction.
        weight = tf.maximum(1 - self.beta_2, 1 / done)
        squares = self._squares[index]
        latest = direction**2 if len(squares.shape) else tf.reduce_mean(direction**2)
        updated = squares + weight * (latest - squares)
        self.assign(squares, updated)
        size = learning_rate * tf.math.rsqrt(tf.maximum(done / self.full_steps, 1))
        self.assign_sub(variable, size * direction * tf.math.rsqrt(updated + 1e-16))

    def get_config(self) -> dict[str, Any]:
        own = {"beta_2": self.beta_2, "full_steps": self.full_steps}
        return super().get_config() | own
