"""Gibbs sampling and over-relaxation for Gaussian targets (§2.1)."""

import math
from typing import Any

import tensorflow as tf
from keras.initializers import Constant

from tfmcgan import noise
from tfmcgan.chain import Info
from tfmcgan.leapfrog import Locate
from tfmcgan.noise import Seed
from tfmcgan.vi.bound import Particle, Transition, repeat


class GibbsTransition(Transition):
    """`steps` sweeps that redraw each coordinate from its conditional, each with a linear reverse model.

    The conditionals are read from the gradient, and are exact if the target is Gaussian. On any other
    target they are approximate, and the bound still holds.
    """

    def __init__(self, steps: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.steps = steps

    @property
    def alpha(self) -> tf.Tensor:
        """How much of a coordinate's distance from its conditional mean survives an update."""
        return tf.zeros((), self.dtype)

    def build(self, shape: tuple[Any, int]) -> None:
        updates = self.steps * shape[-1]
        self.reverse_slopes = self.add_weight((updates, shape[-1]), "zeros")
        self.reverse_scalars = self.add_weight((updates, 3), "zeros")

    def move(
        self, particle: Particle, seed: Seed, at: Locate, context: tf.Tensor | None
    ) -> tuple[Particle, Info]:
        dim, alpha = particle.point.z.shape[1], self.alpha
        axes = tf.eye(dim, dtype=self.dtype)
        precisions = tf.abs(tf.linalg.diag_part(at(-axes).gradient - at(axes).gradient)) / 2
        sds, spread = tf.math.rsqrt(precisions), tf.sqrt(1 - alpha**2)
        slopes, scalars = map(tf.convert_to_tensor, (self.reverse_slopes, self.reverse_scalars))

        def update(t: Any, particle: Particle, seed: Seed) -> tuple[Particle, tf.Tensor]:
            point, axis, sd = particle.point, axes[t % dim], sds[t % dim]
            # Distances from the conditional mean, in conditional sds (Adler 1981).
            old = -sd * tf.reduce_sum(point.gradient * axis, -1)
            draw = noise.normal(seed, (), self.dtype)
            new = alpha * old + spread * draw
            moved = at(point.z + (sd * (new - old))[:, None] * axis)
            # The reverse model of the old coordinate starts as the same update, run from the new point.
            landed = -sd * tf.reduce_sum(moved.gradient * axis, -1)
            offset, by_landed, log_sd = tf.unstack(scalars[t])
            mean = offset + (alpha + by_landed) * landed + tf.reduce_sum(slopes[t] * moved.z, -1)
            residual = (landed + old - new - mean) / spread * tf.exp(-log_sd)
            return particle._replace(point=moved), (draw**2 - residual**2) / 2 - log_sd

        return repeat(update, particle, self.steps * dim, seed)


class OverRelaxation(GibbsTransition):
    """Gibbs sweeps that overshoot the conditional mean, by a learned α between −1 and 1."""

    def __init__(self, steps: int = 1, initial_alpha: float = 0.0, **kwargs: Any) -> None:
        super().__init__(steps, **kwargs)
        self.raw_alpha = self.add_weight((), Constant(math.atanh(initial_alpha)))

    @property
    def alpha(self) -> tf.Tensor:
        return tf.tanh(self.raw_alpha)
