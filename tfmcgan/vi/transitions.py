"""Hamiltonian transitions: Algorithm 3, with annealing (§4.2) or with an accept step (§4.1)."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.initializers import Constant

from tfmcgan import noise
from tfmcgan.chain import Info, select
from tfmcgan.leapfrog import Locate, Point, leapfrog
from tfmcgan.noise import Seed
from tfmcgan.vi.bound import Fork, Particle, Transition, repeat
from tfmcgan.vi.gaussian import standard_log_prob

_STRONGEST_FORCE = 30.0
"""In the start's units, where a typical gradient is 1."""
_BRISK = 5.0
"""A schedule has few numbers, each with far to go, so it learns this many times faster than the rest."""


def _tamed(point: Point) -> tf.Tensor:
    """The gradient, capped so that a steep wall cannot fling a particle to infinity.

    Leapfrog preserves volume under any force that depends on position alone, so the bound still holds.
    """
    strongest = tf.constant(_STRONGEST_FORCE, point.gradient.dtype)
    return tf.maximum(tf.minimum(point.gradient, strongest), -strongest)


class MomentumModel(keras.layers.Layer):
    """A diagonal Gaussian over each step's momentum, given the position and gradient. At first N(0, I)."""

    def __init__(self, steps: int, dim: int, hidden: int, seed: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden = hidden
        self.coefficients = self.add_weight((steps, 4, dim), "zeros")
        if hidden:
            self.inward = self.add_weight((2 * dim, hidden), keras.initializers.LecunNormal(seed))
            self.bias_and_gain = self.add_weight((steps, 2, hidden), "zeros")
            self.outward = self.add_weight((hidden, 2 * dim), "zeros")
        self.built = True

    def mean_and_log_sd(
        self, t: Any, point: Point, context: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, ...]:
        # The gradient of log p − log q₀: what the start has got wrong.
        misfit = _tamed(point) + point.z
        offset, by_position, by_misfit, log_sd = tf.unstack(tf.convert_to_tensor(self.coefficients)[t])
        mean = offset + by_position * point.z + by_misfit * misfit
        if not self.hidden:
            return mean, log_sd
        bias, gain = tf.unstack(tf.convert_to_tensor(self.bias_and_gain)[t])
        features = tf.concat([point.z, 4 * tf.tanh(misfit / 4)], 1) @ self.inward + bias
        features = keras.ops.elu(features if context is None else features + context) * (1 + gain)
        shift, stretch = tf.split(features @ self.outward / math.sqrt(self.hidden), 2, axis=1)
        return mean + shift, log_sd + tf.tanh(stretch)


class HamiltonianTransition(Transition):
    """`steps` Hamiltonian moves, each of `leapfrog_steps`, with no accept step (Algorithm 3).

    Each move learns its own step size for each coordinate, which is a step size and a diagonal mass, a
    momentum model q(v | z) and a reverse model r(v | z). They have `hidden` units, or are linear at 0.
    With `anneal`, move t aims at q₀^(1−β) p^β for a learned β (§4.2). With `partial_refresh`, each move keeps
    a learned share of the last one's momentum (Geffner and Domke 2021).
    """

    def __init__(
        self,
        steps: int = 1,
        leapfrog_steps: int = 4,
        hidden: int = 32,
        anneal: bool = False,
        partial_refresh: bool = False,
        step_size: float = 0.25,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.steps, self.leapfrog_steps, self.hidden = steps, leapfrog_steps, hidden
        self.anneal, self.partial_refresh, self.step_size = anneal, partial_refresh, step_size

    def build(self, shape: tuple[Any, int]) -> None:
        dim = shape[-1]
        self.log_step_size = self.add_weight((self.steps, 1), "zeros")
        self.log_mass = self.add_weight((self.steps, dim), "zeros")
        self.forward = MomentumModel(self.steps, dim, self.hidden, seed=1, dtype=self.dtype)
        self.reverse = MomentumModel(self.steps, dim, self.hidden, seed=2, dtype=self.dtype)
        if self.anneal:
            self.log_beta_gaps = self.add_weight((self.steps + 1,), "zeros")
        if self.partial_refresh:
            self.logit_kept = self.add_weight((self.steps,), "zeros")

    def move(
        self, particle: Particle, seed: Seed, at: Locate, context: tf.Tensor | None
    ) -> tuple[Particle, Info]:
        step_sizes = self.step_size * tf.exp(_BRISK * self.log_step_size - self.log_mass / 2)
        ones = tf.ones(self.steps, self.dtype)
        betas = tf.cumsum(tf.nn.softmax(_BRISK * self.log_beta_gaps)) if self.anneal else ones
        kept, renewed = 0 * ones, ones
        if self.partial_refresh:
            logit = 2 + _BRISK * self.logit_kept
            kept = tf.sigmoid(logit)
            # √(1 − kept²), in a form that still has a gradient when a long run rounds `kept` to 1.
            renewed = tf.sqrt(1 + kept) * tf.exp(-tf.nn.softplus(logit) / 2)

        def step(t: Any, particle: Particle, seed: Seed) -> tuple[Particle, tf.Tensor]:
            point, beta = particle.point, betas[t]
            # This refresh is reversible under N(0, I), so it is its own reverse model and adds no term.
            before = kept[t] * particle.momentum + renewed[t] * noise.normal(
                seed, point.z.shape[1:], self.dtype
            )
            mean, log_sd = self.forward.mean_and_log_sd(t, point)
            log_q = standard_log_prob(before) - tf.reduce_sum(log_sd, -1)
            point, momentum = leapfrog(
                at,
                point,
                mean + tf.exp(log_sd) * before,
                step_sizes[t],
                self.leapfrog_steps,
                force=lambda point: beta * _tamed(point) - (1 - beta) * point.z,
            )
            mean, log_sd = self.reverse.mean_and_log_sd(t, point, context)
            after = (momentum - mean) * tf.exp(-log_sd)
            log_r = standard_log_prob(after) - tf.reduce_sum(log_sd, -1)
            return Particle(point, after), log_r - log_q

        return repeat(step, particle, self.steps, seed)


class MetropolisTransition(Transition):
    """One Hamiltonian move with its Metropolis–Hastings accept step, which the bound averages over (§4.1).

    Both outcomes are followed to the end of the chain, so each of these doubles the cost of later ones.
    """

    def __init__(self, leapfrog_steps: int = 4, hidden: int = 32, step_size: float = 0.25, **kwargs: Any):
        super().__init__(**kwargs)
        self.leapfrog_steps, self.hidden, self.step_size = leapfrog_steps, hidden, step_size

    def build(self, shape: tuple[Any, int]) -> None:
        self.log_step_size = self.add_weight((shape[-1],), Constant(math.log(self.step_size)))
        self.reverse = MomentumModel(1, shape[-1], self.hidden, seed=3, dtype=self.dtype)
        self.log_power = self.add_weight((), "zeros")

    def move(self, particle: Particle, seed: Seed, at: Locate, context: tf.Tensor | None) -> Fork:
        here = particle.point
        momentum = noise.normal(seed, here.z.shape[1:], self.dtype)
        there, final = leapfrog(at, here, momentum, tf.exp(self.log_step_size), self.leapfrog_steps, _tamed)
        log_ratio = there.log_prob + standard_log_prob(final) - here.log_prob - standard_log_prob(momentum)
        # A diverged proposal is rejected for certain. It is replaced, so that no NaN meets its zero weight.
        sound = tf.math.is_finite(log_ratio)
        there, final = select(sound, (there, final), (here, momentum))
        log_ratio = tf.where(sound, log_ratio, np.asarray(-1e30, self.dtype))
        log_accept = tf.minimum(log_ratio, 0)

        def outcome(point: Point, left_with: tf.Tensor, log_odds: tf.Tensor) -> tuple[Particle, Info]:
            mean, log_sd = self.reverse.mean_and_log_sd(0, point, context)
            log_r = standard_log_prob((left_with - mean) * tf.exp(-log_sd)) - tf.reduce_sum(log_sd, -1)
            term = log_r - standard_log_prob(momentum) + log_odds
            return particle._replace(point=point), Info(log_auxiliary=term)

        # The reverse model's chance that the move was accepted is a learned power of the chance of accepting
        # the move back. It therefore rules out a rejection exactly where the forward step does.
        power = tf.exp(self.log_power)
        below_zero = tf.minimum(log_ratio, -1e-12)
        return Fork(
            tf.exp(log_accept),
            accepted=outcome(there, -final, power * tf.minimum(-log_ratio, 0) - log_accept),
            rejected=outcome(
                here, momentum, tf.math.log(tf.math.expm1(power * below_zero) / tf.math.expm1(below_zero))
            ),
        )
