"""Wrappers that make kernels from kernels."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info, Kernel, State, select
from tfmcgan.errors import UserError
from tfmcgan.noise import Seed


def clamp(kernel: Kernel, values: tf.Tensor, mask: tf.Tensor) -> Kernel:
    """Hold the state at `values` wherever `mask` is 1, and let `kernel` move the rest."""
    known = tf.cast(mask, tf.float32) > 0.5

    def clamped(x: tf.Tensor, seed: Seed) -> tuple[tf.Tensor, Info]:
        moved, info = kernel(x, seed)
        return tf.where(known, tf.cast(values, moved.dtype), moved), info

    return clamped


class Evaluated(NamedTuple):
    """A state with its log density, so that `metropolis` need not compute it again at the next step."""

    state: State
    log_prob: tf.Tensor


def metropolis(propose: Kernel, log_prob: Callable[[State], tf.Tensor]) -> Kernel:
    """Make `propose` exact for `log_prob` by rejecting some of its moves.

    `propose` must report `log_hastings`. A proposal that is not finite, or whose density is not, is
    rejected. Give the kernel an `Evaluated` state and it evaluates the density once a step, not twice.
    """

    def kernel(x: State, seed: Seed) -> tuple[State, Info]:
        if not isinstance(x, Evaluated):
            moved, info = kernel(Evaluated(x, log_prob(x)), seed)
            return moved.state, info
        move_seed, accept_seed = noise.split(seed)
        state, info = propose(x.state, move_seed)
        if info.log_hastings is None:
            raise UserError("metropolis needs a proposal that reports log_hastings (zeros, if symmetric)")
        y = Evaluated(state, log_prob(state))
        dtype = y.log_prob.dtype
        # A chain that starts where the density is undefined takes the first way out.
        here = tf.where(tf.math.is_nan(x.log_prob), tf.constant(-math.inf, dtype), x.log_prob)
        log_ratio = y.log_prob - here + tf.cast(info.log_hastings, dtype)
        accepted = tf.math.log(noise.uniform(accept_seed, dtype=dtype)) < log_ratio
        for part in tf.nest.flatten(y):
            if part.dtype.is_floating:
                accepted &= tf.reduce_all(tf.math.is_finite(part), list(range(1, len(part.shape))))
        return select(accepted, y, x), info._replace(accepted=accepted)

    # TFP's word for a kernel that converges to its target; `as_tfp_kernel` passes it on.
    kernel.is_calibrated = True  # type: ignore[attr-defined]
    return kernel
