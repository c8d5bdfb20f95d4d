"""What the couplings learn from: the chain objective with a critic on pairs, and a likelihood."""

from typing import Any

import keras
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info
from tfmcgan.exact.coupling import Couplings
from tfmcgan.exact.skew import rotate
from tfmcgan.gan.objective import Objective, Score, objective, rollout, spread_steps
from tfmcgan.noise import Seed

PAIRS = 32
_MOST_STEPS = 2


def negative_log_likelihood(latent: tf.Tensor, log_jacobian: tf.Tensor) -> tf.Tensor:
    """−log q(x) up to a constant, where q is the law that the proposal leaves invariant."""
    return tf.reduce_mean(tf.reduce_sum(latent * latent, 1) / 2 + log_jacobian)


def pair_critic(dim: int, width: int, seed: int) -> keras.Model:
    """A network that scores two states laid side by side."""
    seeds = keras.random.SeedGenerator(seed % 2**31)

    def dense(units: int, **options: Any) -> keras.Layer:
        return keras.layers.Dense(units, kernel_initializer=keras.initializers.HeNormal(seeds), **options)

    hidden = [dense(width, activation="leaky_relu") for _ in range(2)]
    return keras.Sequential([keras.Input([2 * dim]), *hidden, dense(1, use_bias=False)])


def pair_objective(
    couplings: Couplings, critic: Score, samples: tf.Tensor, latent: tf.Tensor, angle: float, seed: Seed
) -> Objective:
    """Score (state, later state) against two independent samples, with no accept step.

    `latent` holds the images of 2·PAIRS starts: the first PAIRS rows of `samples`, then noise. Chains from
    noise must reach the samples, chains from samples must stay among them, and both must forget their past.
    """
    reach_seed, later_seed, penalty_seed = (noise.row_seeds(part, 2 * PAIRS) for part in noise.split(seed, 3))

    # Decoding and encoding again between steps would cancel, so the whole rollout is latent.
    def step(z: tf.Tensor, seed: Seed) -> tuple[tf.Tensor, Info]:
        return rotate(z, noise.normal(seed, z.shape[1:]), angle)[0], Info()

    steps = spread_steps(PAIRS, _MOST_STEPS)
    reached = rollout(step, latent[PAIRS:], steps, reach_seed[:PAIRS])
    later = rollout(step, tf.concat([latent[:PAIRS], reached], 0), 2 * steps, later_seed)
    decoded, _ = couplings.decode(tf.concat([reached, later], 0))
    fake = tf.concat([tf.concat([samples[:PAIRS], decoded[:PAIRS]], 0), decoded[PAIRS:]], 1)
    real = tf.concat([samples[: 2 * PAIRS], samples[2 * PAIRS : 4 * PAIRS]], 1)
    return objective(critic, real, fake, penalty_seed[:PAIRS], penalty_weight=10.0, slope=1.0)
