"""Differentiating a user's density twice inside a compiled loop."""

import tensorflow as tf

from tfmcgan.leapfrog import locate
from tfmcgan.targets import LogProb


def recomputed(log_prob: LogProb) -> LogProb:
    """The same density, with derivatives that are worked out afresh from the position.

    A loop then stores only positions for its backward pass, however large the data behind the density.
    XLA also refuses shapes that come out of such storage, as many of TFP's gradients would have them.
    """

    @tf.custom_gradient
    def gradient(z: tf.Tensor) -> tuple[tf.Tensor, object]:
        def hessian_times(direction: tf.Tensor, variables: list[tf.Variable] | None = None) -> object:
            position = tf.identity(z)
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(position)
                slope = locate(log_prob, position).gradient
            product = tape.gradient(slope, position, direction, unconnected_gradients="zero")
            # The density's own variables, if it has any, are data.
            return (product, [None] * len(variables)) if variables else product

        return locate(log_prob, tf.stop_gradient(z)).gradient, hessian_times

    def density(z: tf.Tensor) -> tf.Tensor:
        # Zero, but with the density's own first derivative.
        return tf.stop_gradient(log_prob(tf.stop_gradient(z))) + _with_slope(z, gradient(z))

    return density


@tf.custom_gradient
def _with_slope(z: tf.Tensor, slope: tf.Tensor) -> tuple[tf.Tensor, object]:
    return tf.zeros_like(z[:, 0]), lambda upstream: (upstream[:, None] * slope, None)
