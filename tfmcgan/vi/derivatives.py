"""Differentiating a user's density twice inside a compiled loop."""

from typing import Any

import tensorflow as tf

from tfmcgan.errors import UserError, first_line
from tfmcgan.leapfrog import locate
from tfmcgan.targets import LogProb


def recomputed(log_prob: LogProb) -> LogProb:
    """The same density, with derivatives that are worked out afresh from the position.

    A loop then stores only positions for its backward pass, however large the data behind the density.
    XLA also refuses shapes that come out of such storage, as many of TFP's gradients would have them.
    """

    # These are functions so that the density, which may be slow to trace, is traced once for all its uses.
    @tf.function(autograph=False)
    def value_and_slope(z: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return locate(log_prob, z)[1:]

    @tf.function(autograph=False)
    def hessian_times(z: tf.Tensor, direction: tf.Tensor) -> tf.Tensor:
        try:
            return tf.gradients(locate(log_prob, z).gradient, z, direction, unconnected_gradients="zero")[0]
        except LookupError as error:
            raise UserError(f"the target has no second derivative: {first_line(error)}") from error

    @tf.custom_gradient
    def evaluate(z: tf.Tensor) -> Any:
        product_at = hessian_times.get_concrete_function(*[tf.TensorSpec(z.shape, z.dtype)] * 2)
        # A loop's backward pass cannot capture eager tensors, such as the density's data. It gets them
        # from the forward pass.
        data = product_at.captured_inputs
        carried = [tf.identity(part) for part in data]

        def backward(_: tf.Tensor, direction: tf.Tensor, variables: list[tf.Variable] | None = None) -> Any:
            product_at.set_external_captures(carried)
            try:
                product = product_at(z, direction)
            finally:
                product_at.set_external_captures(data)
            # The density's own variables, if it has any, are data.
            return (product, [None] * len(variables)) if variables else product

        return value_and_slope(tf.stop_gradient(z)), backward

    def density(z: tf.Tensor) -> tf.Tensor:
        value, slope = evaluate(z)
        return tf.stop_gradient(value) + _with_slope(z, slope)

    return density


@tf.custom_gradient
def _with_slope(z: tf.Tensor, slope: tf.Tensor) -> Any:
    """Zero, but with the first derivative `slope`."""
    return tf.zeros_like(z[:, 0]), lambda upstream: (upstream[:, None] * slope, None)
