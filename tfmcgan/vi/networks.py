"""The autoencoder's encoders and decoders."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from tfmcgan.vi.config import VAEConfig

_MAPS = (16, 32, 32)


def _silu(x: tf.Tensor) -> tf.Tensor:
    # Smooth, as leapfrog needs. Written out because the stock one's custom gradient is slow to trace twice.
    return x * tf.sigmoid(x)


def initializers(seed: int) -> Iterator[dict[str, Any]]:
    """Arguments for one layer after another, so that the seed fixes every first weight."""
    for index in itertools.count():
        yield {"kernel_initializer": keras.initializers.GlorotUniform((seed * 101 + index) % (2**31 - 1))}


def encoder(shape: tuple[int, ...], config: VAEConfig, seeded: Iterator[dict[str, Any]]) -> keras.Model:
    """Images to `hidden` features."""
    if config.arch == "conv":
        first = [layers.Conv2D(maps, 5, 2, "same", activation=_silu, **next(seeded)) for maps in _MAPS]
        first.append(layers.Flatten())
    else:
        first = [layers.Flatten(), layers.Dense(config.hidden, _silu, **next(seeded))]
    return keras.Sequential([keras.Input(shape), *first, layers.Dense(config.hidden, _silu, **next(seeded))])


def decoder(shape: tuple[int, ...], config: VAEConfig, seeded: Iterator[dict[str, Any]]) -> keras.Model:
    """Codes to one logit for each pixel, flattened: the encoder's mirror image."""
    stack = [keras.Input((config.latent,)), layers.Dense(config.hidden, _silu, **next(seeded))]
    if config.arch == "dense":
        stack.append(layers.Dense(config.hidden, _silu, **next(seeded)))
        return keras.Sequential([*stack, layers.Dense(math.prod(shape), use_bias=False, **next(seeded))])
    sizes = [[math.ceil(side / 2**halvings) for side in shape[:2]] for halvings in range(len(_MAPS) + 1)]
    stack.append(layers.Dense(math.prod(sizes[-1]) * _MAPS[-1], _silu, **next(seeded)))
    stack.append(layers.Reshape((*sizes[-1], _MAPS[-1])))
    for level, maps in reversed(list(enumerate((shape[2], *_MAPS[:-1])))):
        stack.append(
            layers.Conv2DTranspose(maps, 5, 2, "same", activation=_silu if level else None, **next(seeded))
        )
        stack.append(layers.Cropping2D([(0, side % 2) for side in sizes[level]]))
    return keras.Sequential([*stack, layers.Flatten()])
