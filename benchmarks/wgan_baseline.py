"""A standard one-shot WGAN-GP in Keras (Gulrajani et al. 2017, Algorithm 1), as a baseline for MNIST."""

import keras
import tensorflow as tf
from keras import layers

BATCH, CRITIC_UPDATES, CODE, MAPS, PENALTY = 64, 5, 128, 64, 10.0


class WGAN(keras.Model):
    batch_size = BATCH * CRITIC_UPDATES

    def __init__(self):
        super().__init__()

        def activated(*made):
            return [*made, layers.BatchNormalization(momentum=0.9), layers.ReLU()]

        self.generator = keras.Sequential(
            [
                keras.Input((CODE,)),
                *activated(layers.Dense(7 * 7 * 2 * MAPS), layers.Reshape((7, 7, 2 * MAPS))),
                *activated(layers.Conv2DTranspose(MAPS, 4, 2, "same")),
                layers.Conv2DTranspose(1, 4, 2, "same", activation="sigmoid"),
            ]
        )
        self.critic = keras.Sequential(
            [
                keras.Input((28, 28, 1)),
                layers.Conv2D(MAPS, 4, 2, "same", activation="leaky_relu"),
                layers.Conv2D(2 * MAPS, 4, 2, "same", activation="leaky_relu"),
                layers.Flatten(),
                layers.Dense(1),
            ]
        )
        self.built = True

    def compile(self):
        # On a CPU, a plain graph runs these convolutions faster than XLA does.
        super().compile(keras.optimizers.Adam(2e-4, 0.5, 0.9), jit_compile=False)
        self.critic_optimizer = keras.optimizers.Adam(2e-4, 0.5, 0.9)

    def draw(self, n, training=False):
        return self.generator(tf.random.normal([n, CODE]), training=training)

    def train_step(self, batch):
        for real in tf.split(batch, CRITIC_UPDATES):
            fake, weight = self.draw(BATCH, training=True), tf.random.uniform([BATCH, 1, 1, 1])
            between = weight * real + (1 - weight) * fake
            with tf.GradientTape() as tape:
                with tf.GradientTape() as inner:
                    inner.watch(between)
                    scores = self.critic(between)
                norm = tf.sqrt(tf.reduce_sum(inner.gradient(scores, between) ** 2, (1, 2, 3)) + 1e-12)
                loss = tf.reduce_mean(self.critic(fake) - self.critic(real))
                loss += PENALTY * tf.reduce_mean((norm - 1) ** 2)
            weights = self.critic.trainable_variables
            self.critic_optimizer.apply(tape.gradient(loss, weights), weights)
        with tf.GradientTape() as tape:
            fooling = -tf.reduce_mean(self.critic(self.draw(BATCH, training=True)))
        weights = self.generator.trainable_variables
        self.optimizer.apply(tape.gradient(fooling, weights), weights)
        return {"critic_loss": loss}
