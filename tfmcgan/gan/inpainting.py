"""Inpainting and variations, by sampling the operator's code given the known values.

Clamping the operator's own chain does this badly, because a chain that mixes well forgets its state.
"""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import keras
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info, State, run_chain
from tfmcgan.kernels import Evaluated, metropolis
from tfmcgan.leapfrog import Locate, Point, leapfrog, locate
from tfmcgan.noise import Seed
from tfmcgan.signatures import Inpainter

if TYPE_CHECKING:
    from tfmcgan.gan.operators import Operator

# Errors in known values follow Student's t with this scale, in the networks' units. Its heavy tail
# widens the tolerance to what the decoder can reach, so no model or image size needs one of its own.
_TOLERANCE = 0.05
_DEGREES = 32

_PRIOR_DRAWS = 40
_MOMENTUM_KEPT = 0.8
_ACCEPTANCE = 0.8
_FIRST_STEP_SIZE = 0.2
_CODE_KEPT = 0.97


def _squared_norm(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.square(x), list(range(1, len(x.shape))))


def inpainter(operator: "Operator") -> Inpainter:
    """Langevin dynamics with momentum and an accept step. Each row tunes its own step size."""
    codes = operator.encoder(keras.Input(operator.shape))
    shapes = [code.shape[1:] for code in keras.tree.flatten(codes)]
    sizes = [math.prod(shape) for shape in shapes]
    size = sum(sizes)
    code_sd = math.hypot(0 if operator.config.one_shot else 1, operator.config.noise_sd)

    def decode(code: tf.Tensor) -> tf.Tensor:
        """From all the codes in one row, scaled so that their prior is N(0, I)."""
        parts = zip(tf.split(code_sd * code, sizes, 1), shapes, strict=True)
        shaped = [tf.reshape(part, [-1, *shape]) for part, shape in parts]
        return tf.cast(
            operator.decoder(keras.tree.pack_sequence_as(codes, shaped), training=False), tf.float32
        )

    def log_likelihood(x: tf.Tensor, known: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        # A constant column says nothing of the code.
        fitted = known if operator.is_image else known & (operator.sd > 0)
        # Errors are not independent: they tell no more than the code has dimensions.
        count = tf.minimum(_squared_norm(tf.cast(fitted, tf.float32)), size)

        def of_code(code: tf.Tensor) -> tf.Tensor:
            error = _squared_norm(tf.where(fitted, decode(code) - operator.standardise(x), 0.0))
            return -(_DEGREES + count) / 2 * tf.math.log1p(error / (_DEGREES * _TOLERANCE**2))

        return of_code

    def posterior(x: tf.Tensor, known: tf.Tensor) -> Locate:
        fit = log_likelihood(x, known)
        return functools.partial(locate, lambda code: fit(code) - _squared_norm(code) / 2)

    def begin(x: tf.Tensor, known: tf.Tensor, seed: Seed) -> State:
        x, zeros = tf.where(known, x, 0.0), tf.zeros_like(seed, tf.float32)

        def from_prior(_: State, seed: Seed) -> tuple[State, Info]:
            # The prior cancels against this proposal's density, which leaves the likelihood.
            return noise.normal(seed, [size]), Info(log_hastings=zeros)

        # The later steps are local, so these choose which reading of the known values they refine.
        search_seed, momentum_seed = noise.split(seed)
        search = metropolis(from_prior, log_likelihood(x, known))
        nothing_yet = Evaluated(tf.zeros([tf.shape(seed)[0], size]), zeros - math.inf)
        code = run_chain(search, nothing_yet, _PRIOR_DRAWS, search_seed).state
        momentum = noise.normal(momentum_seed, [size])
        return x, known, *posterior(x, known)(code), momentum, zeros + _FIRST_STEP_SIZE, zeros

    def step(state: State, seed: Seed) -> State:
        x, known, code, log_prob, gradient, momentum, step_size, age = state

        def propose(old: State, _: Seed) -> tuple[State, Info]:
            point, moved = leapfrog(posterior(x, known), old[0], old[1], step_size[:, None])
            return (point, -moved), Info(log_hastings=(_squared_norm(old[1]) - _squared_norm(moved)) / 2)

        move_seed, momentum_seed = noise.split(seed)
        kernel = metropolis(propose, lambda phase: phase[0].log_prob)
        (point, momentum), info = kernel((Point(code, log_prob, gradient), momentum), move_seed)
        # Reversed again, so that an accepted move carries on and a rejected one turns back.
        fresh = math.sqrt(1 - _MOMENTUM_KEPT**2) * noise.normal(momentum_seed, [size])
        momentum = fresh - _MOMENTUM_KEPT * momentum
        # The tuning fades, or it would bias the samples.
        step_size *= tf.exp((tf.cast(info.accepted, tf.float32) - _ACCEPTANCE) * tf.math.rsqrt(1 + age / 4))
        return x, known, *point, momentum, step_size, age + 1

    def read(state: State) -> tf.Tensor:
        x, known, code, *_ = state
        return tf.where(known, x, operator.unstandardise(decode(code)))

    def vary(state: State) -> tf.Tensor:
        # The fitted code alone would give a near copy. The momentum is noise that is independent of it.
        _, _, code, _, _, momentum, *_ = state
        return operator.unstandardise(decode(_CODE_KEPT * code + math.sqrt(1 - _CODE_KEPT**2) * momentum))

    def rows(*shape: int, dtype: tf.DType = tf.float32) -> tf.TensorSpec:
        return tf.TensorSpec([None, *shape], dtype)

    x, known, seed = rows(*operator.shape), rows(*operator.shape, dtype=tf.bool), rows(dtype=tf.uint64)
    state = (x, known, rows(size), rows(), rows(size), rows(size), rows(), rows())
    traced = functools.partial(tf.function, autograph=False)
    readers = (traced(reader, [state]) for reader in (read, vary))
    return Inpainter(traced(begin, [x, known, seed]), traced(step, [state, seed]), *readers)
