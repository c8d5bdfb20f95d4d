"""Algorithm 2, stochastic gradient ascent on the bound, as the posterior and the autoencoder both do it."""

from typing import Any

import keras
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.noise import Seed

# AutoGraph would take seconds to find that there is nothing here to convert.
plain_python = tf.autograph.experimental.do_not_convert


class BoundModel(keras.Model):
    """A model that maximises the mean of `bounds`. A step's noise follows from the seed and its number."""

    largest_gradient: float
    """The norm at which gradients are clipped, so that one wild draw cannot undo the training."""

    def __init__(self, seed: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = seed
        self.loss_mean = keras.metrics.Mean("loss", dtype="float64")
        self.skipped_share = keras.metrics.Mean("skipped")

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [self.loss_mean, self.skipped_share]

    def bounds(self, batch: tf.Tensor, seed: Seed, training: bool) -> tf.Tensor:
        """One estimate of the bound for each row of `batch`."""
        raise NotImplementedError

    def stream(self, purpose: str, seed: int | None = None) -> Seed:
        """A seed that no other purpose shares, so no figure is measured on the noise it was fitted to."""
        return noise.fold(self.seed if seed is None else seed, ("train", "test", "report").index(purpose))

    def _loss(self, batch: tf.Tensor, seed: Seed, training: bool = False) -> tf.Tensor:
        seed = noise.fold(seed, tf.distribute.get_replica_context().replica_id_in_sync_group)
        return -tf.reduce_mean(self.bounds(batch, noise.row_seeds(seed, tf.shape(batch)[0]), training))

    @plain_python
    def train_step(self, batch: tf.Tensor) -> dict[str, tf.Tensor]:
        weights = self.trainable_weights
        values = [weight.value for weight in weights]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(values)
            loss = self._loss(batch, noise.fold(self.stream("train"), self.optimizer.iterations.value), True)
        gradients = tape.gradient(loss, values, unconnected_gradients="zero")
        # A diverged batch must not reach the weights or the optimiser's moments. The logs still count it.
        norm = tf.linalg.global_norm(gradients)
        sound = tf.math.is_finite(loss) & tf.math.is_finite(norm)
        # The optimiser adds up the replicas' gradients.
        shrink = tf.minimum(self.largest_gradient / norm, 1) / self.distribute_strategy.num_replicas_in_sync
        self.optimizer.apply(
            [tf.where(sound, shrink * part, tf.zeros_like(part)) for part in gradients], weights
        )
        self.loss_mean.update_state(loss)
        self.skipped_share.update_state(tf.cast(~sound, tf.float32))
        return {"loss": self.loss_mean.result(), "skipped": self.skipped_share.result()}

    @plain_python
    def test_step(self, batch: tf.Tensor) -> dict[str, tf.Tensor]:
        # The rows counted so far give each batch its own noise, and each evaluation the same.
        loss = self._loss(batch, noise.fold(self.stream("test"), tf.cast(self.loss_mean.count, tf.int64)))
        self.loss_mean.update_state(loss, sample_weight=tf.shape(batch)[0])
        return {"loss": self.loss_mean.result()}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(keras.saving.deserialize_keras_object(config["optimizer"]))
