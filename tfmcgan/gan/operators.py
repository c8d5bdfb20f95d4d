"""The transition operator T(x′ | x): encode, add noise to the code, decode."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfmcgan import noise
from tfmcgan.chain import Info
from tfmcgan.config import ChainConfig
from tfmcgan.errors import UserError, first_line
from tfmcgan.gan import architectures
from tfmcgan.gan.inpainting import inpainter
from tfmcgan.gan.layers import Builder
from tfmcgan.noise import Seed
from tfmcgan.sampling import Chain
from tfmcgan.signatures import chain_signatures


class Step(NamedTuple):
    state: tf.Tensor
    code: tf.Tensor
    """The encoder's first output."""


def output_of(network: Any, name: str, inputs: Any) -> Any:
    """Build a network on symbolic `inputs`, and name it if they do not fit."""
    try:
        return network(inputs)
    except (ValueError, TypeError) as error:
        shapes = keras.tree.map_structure(lambda x: str(x.shape), inputs)
        raise UserError(f"the {name} cannot take inputs of shape {shapes}: {first_line(error)}") from error


class Operator(keras.Model):
    """A Markov kernel on states of `shape`, with its starting law π⁰.

    `encoder` maps states to a code, or to a list of codes, and `decoder` maps that back. They see images
    in 0..1 and standardised vectors. `config` describes whichever of them is not given.
    """

    def __init__(
        self,
        shape: Sequence[int],
        config: ChainConfig | None = None,
        encoder: Any = None,
        decoder: Any = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(**{"name": "operator", "dtype": "float32", **options})
        self.shape = tuple(shape)
        self.config = config = config or ChainConfig.resolve(shape)
        add = Builder(seed, config.precision)
        self.encoder = architectures.encoder(shape, config, add) if encoder is None else encoder
        codes = output_of(self.encoder, "encoder", keras.Input(self.shape))
        code_shapes = [code.shape[1:] for code in keras.tree.flatten(codes)]
        self.decoder = architectures.decoder(shape, code_shapes, config, add) if decoder is None else decoder
        decoded = output_of(self.decoder, "decoder", codes).shape[1:]
        if decoded != self.shape:
            raise UserError(f"the decoder gives states of shape {decoded}, and the data has {self.shape}")
        self.mean = self.add_weight(self.shape, "zeros", trainable=False, name="mean")
        self.sd = self.add_weight(self.shape, "ones", trainable=False, name="sd")
        self.built = True

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def start_distribution(self) -> Any:
        """π⁰: independent Gaussians with the data's mean and standard deviation."""
        return tfp.distributions.Normal(tf.convert_to_tensor(self.mean), tf.convert_to_tensor(self.sd))

    @property
    def background(self) -> tf.Tensor:
        """The mean colour of the images' corners."""
        down, across = (max(1, side - 1) for side in self.shape[:2])
        return tf.reduce_mean(tf.convert_to_tensor(self.mean)[::down, ::across], (0, 1))

    def noise_distribution(self, shape: Sequence[int]) -> Any:
        return tfp.distributions.Normal(tf.zeros(shape), float(self.config.noise_sd))

    def standardise(self, x: tf.Tensor) -> tf.Tensor:
        """From the data's units to the networks'. A constant column becomes zero."""
        return x if self.is_image else tf.math.divide_no_nan(x - self.mean, self.sd)

    def unstandardise(self, x: tf.Tensor) -> tf.Tensor:
        return x if self.is_image else x * self.sd + self.mean

    def step(self, x: tf.Tensor, seed: Seed, training: bool = False) -> Step:
        """One step in the networks' units, with the code that it went through."""
        structure = self.encoder(x, training=training)
        codes = [tf.cast(code, tf.float32) for code in keras.tree.flatten(structure)]
        noisy = []
        for code, code_seed in zip(
            codes, noise.split(seed, len(codes)) if codes[1:] else [seed], strict=True
        ):
            drawn = noise.draw(self.noise_distribution(code.shape[1:]), code_seed)
            noisy.append(drawn if self.config.one_shot else code + drawn)
        moved = self.decoder(keras.tree.pack_sequence_as(structure, noisy), training=training)
        moved = tf.cast(moved, tf.float32)
        return Step(moved if self.is_image else tf.where(self.sd > 0, moved, 0.0), codes[0])

    def move(self, x: tf.Tensor, seed: Seed) -> tuple[tf.Tensor, Info]:
        """The kernel in the networks' units."""
        return self.step(x, seed).state, Info()

    def call(self, x: tf.Tensor, seed: Seed) -> tf.Tensor:
        """One step, in the data's units, with one seed for each row."""
        moved, _ = self.move(self.standardise(x), seed)
        return self.unstandardise(moved)

    def kernel(self, x: tf.Tensor, seed: Seed) -> tuple[tf.Tensor, Info]:
        return self.call(x, seed), Info()

    def start(self, seed: Seed) -> tf.Tensor:
        return noise.draw(self.start_distribution, seed)

    def serving_signatures(self) -> dict[str, Any]:
        return chain_signatures(self.kernel, self.start, self.shape, inpainter=inpainter(self))

    def sample(self, n: int, steps: int = 50, seed: int = 0) -> np.ndarray:
        """The states of `n` independent chains, `steps` steps after a draw from π⁰."""
        if "_chain" not in vars(self):
            # Kept so that it is traced once, and out of Keras's sight so that it is not saved.
            object.__setattr__(self, "_chain", Chain(self.kernel, self.start, self.shape))
        return self._chain.sample(n, steps, seed)
