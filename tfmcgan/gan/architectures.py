"""The built-in encoders and decoders. They have the paper's layers, sized to the data."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras.layers import Activation, Add, Cropping2D, Dense, Flatten, ReLU, Reshape

from tfmcgan.config import ChainConfig
from tfmcgan.gan.layers import Affine, Builder, DenseOverMaps, Down, Leaky, Normalise, Up

_SHORTCUT_MAPS = 2
_SHORTCUT_LEVELS = 2
_VECTOR_LAYERS = 3
"""One hidden layer cannot turn sharply, and leaves samples in the gaps between clusters."""


def _maps(shape: Sequence[int], config: ChainConfig) -> list[int]:
    """The feature maps after each halving of the image."""
    down_to_four = max(2, math.ceil(math.log2(max(shape[:2]) / 4)))
    levels = {"mlp": 0, "conv": 1, "dcgan": 2, "deep": down_to_four}[config.arch]
    return [config.maps * min(2**level, 8) for level in range(levels)]


def _has_hidden_dense(config: ChainConfig) -> bool:
    return config.arch in ("mlp", "dcgan")


def encoder(shape: Sequence[int], config: ChainConfig, add: Builder) -> keras.Model:
    """States to a code of unit variance, or to a list of it and its shortcuts, coarsest first."""
    x = states = keras.Input(tuple(shape))
    *maps, hidden = (
        math.ceil(config.encoder_width * size) for size in [*_maps(shape, config), config.hidden]
    )
    levels: list[Any] = []
    if maps:
        x = add.padded(x, 2 ** len(maps))
    for count in maps:
        x = add(Leaky, add(Down, x, count))
        levels.insert(0, x)
    if _has_hidden_dense(config):
        x = add(DenseOverMaps, x, hidden) if maps else add(Affine, add(Flatten, x), hidden)
        x = add(Leaky, x)
    else:
        x = add(Flatten, x)
    codes = [add(Dense, x, config.code_size, use_bias=False)]
    if config.shortcuts:
        # They are narrow and get the code's noise, or the chain would copy its state and never mix.
        codes += [add(Dense, level, _SHORTCUT_MAPS, use_bias=False) for level in levels[:_SHORTCUT_LEVELS]]
    codes = [add(Normalise, code, learned=False) for code in codes]
    return keras.Model(states, codes if config.shortcuts else codes[0], name="encoder")


def decoder(shape: Sequence[int], code_shapes: Any, config: ChainConfig, add: Builder) -> keras.Model:
    """Codes to images in 0..1, or to standardised vectors."""
    codes = [keras.Input(code_shape) for code_shape in code_shapes]
    x, shortcuts = codes[0], codes[1:]
    maps = _maps(shape, config)

    def activate(x: Any) -> Any:
        return add(ReLU, add(Normalise, x))

    for _ in range(_VECTOR_LAYERS if len(shape) == 1 else _has_hidden_dense(config)):
        x = activate(add(Dense, x, config.hidden, use_bias=False))
    if maps:
        coarse = (*(math.ceil(side / 2 ** len(maps)) for side in shape[:2]), maps[-1])
        x = add(Reshape, add(Dense, x, math.prod(coarse), use_bias=False), coarse)
        for level, count in reversed(list(enumerate([shape[-1], *maps[:-1]]))):
            if shortcuts:
                x = add(Add, [x, add(Dense, shortcuts.pop(0), x.shape[-1], use_bias=False)])
            x = add(Up, activate(x), count, use_bias=level == 0)
        if x.shape[1:3] != tuple(shape[:2]):
            x = add(Cropping2D, x, [(0, x.shape[1 + axis] - shape[axis]) for axis in (0, 1)])
    else:
        x = add(Reshape, add(Affine, x, math.prod(shape)), tuple(shape))
    if len(shape) == 3:
        x = Activation("sigmoid", dtype="float32")(x)
    return keras.Model(codes if len(codes) > 1 else codes[0], x, name="decoder")
