"""Filling in unknown values, by sampling the operator's code given the known ones.

Clamping the operator's own chain does this badly, because a chain that mixes well forgets its state.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import keras
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info
from tfmcgan.kernels import metropolis
from tfmcgan.noise import Seed
from tfmcgan.signatures import Inpainter

if TYPE_CHECKING:
    from tfmcgan.gan.operators import Operator

# Errors in known values follow Student's t with this scale, in the networks' units. Its heavy tail
# widens the tolerance to what the decoder can reach, so no model or image size needs a tolerance of its own.
TOLERANCE = 0.05
DEGREES = 32

_PERSISTENCE = 0.9
_ACCEPTANCE = 0.8
_FIRST_STEP_SIZE = 0.2
_RATE = 1.0


class _Point(NamedTuple):
    x: tf.Tensor
    """The known values, and the decoded code elsewhere."""
    code: tf.Tensor
    """All codes in one row, scaled so that their prior is N(0, I)."""
    log_prob: tf.Tensor
    slope: tf.Tensor
    momentum: tf.Tensor


def _squared_norm(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.square(x), list(range(1, len(x.shape))))


def inpainter(operator: "Operator") -> Inpainter:
    """Langevin dynamics with an accept step, in which each row tunes its own step size."""
    codes = operator.encoder(keras.Input(operator.shape))
    shapes = [code.shape[1:] for code in keras.tree.flatten(codes)]
    sizes = [math.prod(shape) for shape in shapes]
    size = sum(sizes)
    code_sd = math.hypot(0 if operator.config.one_shot else 1, operator.config.noise_sd)

    def decode(code: tf.Tensor) -> tf.Tensor:
        parts = zip(tf.split(code_sd * code, sizes, 1), shapes, strict=True)
        shaped = [tf.reshape(part, [-1, *shape]) for part, shape in parts]
        return tf.cast(
            operator.decoder(keras.tree.pack_sequence_as(codes, shaped), training=False), tf.float32
        )

    def evaluate(x: tf.Tensor, known: tf.Tensor, code: tf.Tensor) -> tuple[tf.Tensor, ...]:
        # A constant column says nothing of the code.
        fitted = known if operator.is_image else known & (operator.sd > 0)
        # Errors are not independent: they tell no more than the code has dimensions.
        count = tf.minimum(_squared_norm(tf.cast(fitted, tf.float32)), size)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(code)
            decoded = decode(code)
            error = _squared_norm(tf.where(fitted, decoded - operator.standardise(x), 0.0))
            misfit = (DEGREES + count) * tf.math.log1p(error / (DEGREES * TOLERANCE**2))
            log_prob = -(misfit + _squared_norm(code)) / 2
        filling = decoded if operator.is_image else decoded * operator.sd + operator.mean
        return tf.where(known, x, filling), code, log_prob, tape.gradient(log_prob, code)

    def begin(x: tf.Tensor, known: tf.Tensor, seed: Seed) -> tuple[tf.Tensor, ...]:
        code, momentum = (noise.normal(part, [size]) for part in noise.split(seed))
        point = _Point(*evaluate(x, known, code), momentum)
        age = tf.zeros_like(point.log_prob)
        return *point, known, age + _FIRST_STEP_SIZE, age

    def step(state: tuple[tf.Tensor, ...], seed: Seed) -> tuple[tf.Tensor, ...]:
        *parts, known, step_size, age = state
        point, h = _Point(*parts), step_size[:, None]

        def propose(old: _Point, _: Seed) -> tuple[_Point, Info]:
            halfway = old.momentum + h / 2 * old.slope
            x, code, log_prob, slope = evaluate(old.x, known, old.code + h * halfway)
            new = _Point(x, code, log_prob, slope, -(halfway + h / 2 * slope))
            return new, Info(log_hastings=(_squared_norm(old.momentum) - _squared_norm(new.momentum)) / 2)

        move_seed, momentum_seed = noise.split(seed)
        point, info = metropolis(propose, lambda point: point.log_prob)(point, move_seed)
        fresh = math.sqrt(1 - _PERSISTENCE**2) * noise.normal(momentum_seed, [size])
        point = point._replace(momentum=fresh - _PERSISTENCE * point.momentum)
        surplus = tf.cast(info.accepted, tf.float32) - _ACCEPTANCE
        return *point, known, step_size * tf.exp(_RATE * surplus * tf.math.rsqrt(1 + age / 4)), age + 1

    def rows(*shape: int, dtype: Any = tf.float32) -> tf.TensorSpec:
        return tf.TensorSpec([None, *shape], dtype)

    x, known, seed = rows(*operator.shape), rows(*operator.shape, dtype=tf.bool), rows(dtype=tf.uint64)
    state = (*_Point(x, rows(size), rows(), rows(size), rows(size)), known, rows(), rows())
    return Inpainter(
        tf.function(begin, [x, known, seed], autograph=False),
        tf.function(step, [state, seed], autograph=False),
    )
