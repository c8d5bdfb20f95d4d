"""The auxiliary variational bound of Algorithm 1, for any sequence of transitions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info, run_chain, select
from tfmcgan.leapfrog import Locate, Point, locate
from tfmcgan.noise import Seed
from tfmcgan.vi.gaussian import Gaussian, standard_log_prob


class Particle(NamedTuple):
    """The state of each chain, in the start's standard coordinates, where q₀ is N(0, I)."""

    point: Point
    momentum: tf.Tensor
    """Standard normal at first. A transition that changes it adds log N(new) − log N(old) to its term."""


class Fork(NamedTuple):
    """Both outcomes of an accept step, for the bound to average over (§4.1)."""

    probability: tf.Tensor
    accepted: tuple[Particle, Info]
    rejected: tuple[Particle, Info]


class Transition(keras.layers.Layer):
    """A move q(z′ | z) with its reverse model r(z | z′). Define `move`; add weights in `build(shape)`."""

    def __init__(self, dtype: Any = "float64", **kwargs: Any) -> None:
        super().__init__(dtype=dtype, **kwargs)

    def move(
        self, particle: Particle, seed: Seed, at: Locate, context: tf.Tensor | None
    ) -> tuple[Particle, Info] | Fork:
        """Return the moved particle, with log r − log q as `Info.log_auxiliary`.

        `at(z)` makes the Point at a position. `context` holds features of each row's data, if there are any.
        """
        raise NotImplementedError


def repeat(
    step: Callable[[Any, Particle, Seed], tuple[Particle, tf.Tensor]],
    particle: Particle,
    count: int,
    seed: Seed,
) -> tuple[Particle, Info]:
    """Apply `step(t, particle, seed)` for each t, and add up its terms. A loop compiles in constant time."""
    if count == 1:
        particle, total = step(0, particle, seed)
        return particle, Info(log_auxiliary=total)

    def kernel(state: Any, seed: Seed) -> tuple[Any, Info]:
        particle, total, t = state
        particle, term = step(t, particle, seed)
        return (particle, total + term, t + 1), Info()

    particle, total, _ = run_chain(kernel, (particle, tf.zeros_like(particle.point.log_prob), 0), count, seed)
    return particle, Info(log_auxiliary=total)


class Estimate(NamedTuple):
    """One run of the chain in each row."""

    z: tf.Tensor
    log_prob: tf.Tensor
    """The target's, at `z`."""
    log_weight: tf.Tensor
    """Its mean is the bound, and the mean of its exponential is the evidence. A NaN becomes −∞."""
    bound: tf.Tensor
    """`log_weight` averaged over both outcomes of every accept step: the one to differentiate."""


def mcvi_bound(
    log_prob: Callable[[tf.Tensor], tf.Tensor],
    start: Gaussian,
    transitions: Sequence[Transition],
    seed: Seed,
    context: tf.Tensor | None = None,
) -> Estimate:
    """log p(x, z_T) − log q(z₀) + Σ (log r_t − log q_t), with one draw for each row of `seed`."""
    dim, dtype = start.loc.shape[-1], start.loc.dtype
    log_volume = tf.reduce_sum(start.log_scale, -1)
    at = functools.partial(locate, lambda u: log_prob(start.position(u)) + log_volume)

    def follow(particle: Particle, total: tf.Tensor, rest: Sequence[Transition], seed: Seed) -> Estimate:
        if not rest:
            total += particle.point.log_prob
            # A draw that failed counts against the bound. Leaving it out would flatter the average.
            total = tf.where(tf.math.is_finite(total), total, tf.constant(-float("inf"), dtype))
            return Estimate(
                start.position(particle.point.z), particle.point.log_prob - log_volume, total, total
            )
        move_seed, accept_seed, later_seed = noise.split(seed, 3)

        def after(particle: Particle, info: Info) -> Estimate:
            return follow(particle, total + info.log_auxiliary, rest[1:], later_seed)

        outcome = rest[0].move(particle, move_seed, at, context)
        if not isinstance(outcome, Fork):
            return after(*outcome)
        accepted, rejected = after(*outcome.accepted), after(*outcome.rejected)
        # An outcome that cannot happen adds nothing, even if its value is −∞.
        average = sum(
            probability * tf.where(probability > 0, branch.bound, tf.zeros_like(total))
            for probability, branch in [(outcome.probability, accepted), (1 - outcome.probability, rejected)]
        )
        drawn = select(noise.uniform(accept_seed, (), dtype) < outcome.probability, accepted, rejected)
        return drawn._replace(bound=average)

    for transition in transitions:
        if not transition.built:
            transition.build((None, dim))
    position_seed, momentum_seed, chain_seed = noise.split(seed, 3)
    u = noise.normal(position_seed, [dim], dtype)
    particle = Particle(at(u), noise.normal(momentum_seed, [dim], dtype))
    return follow(particle, -standard_log_prob(u), list(transitions), chain_seed)
