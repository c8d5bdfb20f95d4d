"""The Wasserstein critic."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras.layers import Dense

from tfmcgan.config import ChainConfig
from tfmcgan.errors import UserError
from tfmcgan.gan.layers import Builder, DenseOverMaps, Down, Leaky
from tfmcgan.gan.operators import output_of

_COARSEST_SIDE = 8
_VECTOR_LAYERS = 3


def _convolutional(x: Any, config: ChainConfig, add: Builder) -> Any:
    maps = config.critic_maps
    x = add(Leaky, add(Down, add.padded(x, config.critic_stride), maps, config.critic_stride))
    if max(x.shape[1:3]) <= _COARSEST_SIDE:
        # A second layer within each patch costs little beside a second convolution.
        x = add(Leaky, add(Dense, x, maps))
    while max(x.shape[1:3]) > _COARSEST_SIDE:
        maps = min(2 * maps, 4 * config.critic_maps)
        x = add(Leaky, add(Down, add.padded(x, 2), maps))
    return add(Leaky, add(DenseOverMaps, x, config.critic_hidden))


def _network(shape: Sequence[int], config: ChainConfig, add: Builder) -> keras.Model:
    x = states = keras.Input(tuple(shape))
    if len(shape) == 3:
        x = _convolutional(x, config, add)
    else:
        for _ in range(_VECTOR_LAYERS):
            x = add(Leaky, add(Dense, x, config.critic_hidden))
    # A bias would cancel in the objective.
    return keras.Model(states, add(Dense, x, 1, use_bias=False), name="network")


class Critic(keras.Model):
    """One score for each state, from `network` if it is given and else from the one `config` describes."""

    def __init__(
        self,
        shape: Sequence[int],
        config: ChainConfig | None = None,
        network: Any = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(**{"name": "critic", "dtype": "float32", **options})
        config = config or ChainConfig.resolve(shape)
        self._half = network is None and config.precision != "float32"
        self.network = (
            _network(shape, config, Builder(seed, config.precision)) if network is None else network
        )
        scores = output_of(self.network, "critic", keras.Input(tuple(shape))).shape[1:]
        if scores not in ((), (1,)):
            raise UserError(f"the critic must give one score for each state, not {scores}")
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.reshape(tf.cast(self.network(x, training=training), tf.float32), [-1])

    def in_float32(self, x: tf.Tensor) -> tf.Tensor:
        """Training scores for the penalty, whose small second derivatives half precision would lose."""
        policies = {layer: layer.dtype_policy for layer in self.network.layers if self._half}
        try:
            for layer in policies:
                layer.dtype_policy = "float32"
            return self(x, training=True)
        finally:
            for layer, policy in policies.items():
                layer.dtype_policy = policy
