"""Small kernels whose laws are known, and what the tests of exports and documents share."""

import re
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tfmcgan import Operator, load, noise
from tfmcgan.chain import Info
from tfmcgan.sampling import Chain

ROOT = Path(__file__).parents[1]
KEPT = 0.6


def autoregress(x, seed):
    """Stationary at N(0, I), with correlation `KEPT` from one step to the next."""
    return KEPT * x + 0.8 * noise.normal(seed, x.shape[1:], x.dtype), Info()


def autoregression(**description):
    """Three coordinates, which start at N(5, 1)."""
    return Chain(autoregress, lambda seed: 5 + noise.normal(seed, [3]), [3], **description)


def counter():
    """Adds 1 to every coordinate. The first starts at 0, and the second at a whole number of its own."""

    def start(seed):
        return tf.floor(noise.uniform(seed, [2]) * [0, 2**22])

    return Chain(lambda x, _: (x + 1, Info()), start, [2])


def network(shape=(28, 28, 1)):
    """An untrained encoder and decoder of images. It contracts, so rounding errors do not grow."""
    size = int(np.prod(shape))
    encoder = keras.Sequential(
        [
            keras.layers.Flatten(),
            keras.layers.Dense(4, "tanh", kernel_initializer=keras.initializers.GlorotUniform(1)),
            keras.layers.Rescaling(0.2),
        ]
    )
    decode = keras.layers.Dense(size, "sigmoid", kernel_initializer=keras.initializers.RandomNormal(0, 1, 2))
    decoder = keras.Sequential([decode, keras.layers.Reshape(shape)])
    operator = Operator(shape, encoder=encoder, decoder=decoder)
    operator.mean.assign(np.full(shape, 0.5))
    operator.sd.assign(np.full(shape, 0.3))
    return load(operator)


class OneShot:
    """A model with no transition, which draws N(0, I)."""

    def serving_signatures(self):
        @tf.function(input_signature=[tf.TensorSpec([None], tf.int64, "seed")], autograph=False)
        def draw(seed):
            return {"x": noise.normal(noise.fold(seed, 0), [2])}

        return {"serving_default": draw}


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    return blocks
