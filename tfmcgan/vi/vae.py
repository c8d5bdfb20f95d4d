"""The variational autoencoder whose posterior ends with a Hamiltonian transition (§3.2)."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf
from scipy.special import logit, logsumexp

from tfmcgan import noise
from tfmcgan.data import Data, load_data
from tfmcgan.errors import UserError
from tfmcgan.fitting import DataModel
from tfmcgan.noise import Seed
from tfmcgan.vi import networks
from tfmcgan.vi.bound import Estimate, mcvi_bound
from tfmcgan.vi.config import TEST_SAMPLES, VAEConfig
from tfmcgan.vi.gaussian import Gaussian, standard_log_prob
from tfmcgan.vi.summary import standard_error
from tfmcgan.vi.training import BoundModel
from tfmcgan.vi.transitions import HamiltonianTransition

_PIXELS_AT_ONCE, _MOST_ROWS = 200_000, 250
_LONGEST_MOVE = 4
"""Leapfrog steps. Further ones gain more as a new move, with its own momentum and reverse models."""

Encoded: TypeAlias = tuple[tf.Tensor, Gaussian, tf.Tensor | None]
"""Binary images, the start of each one's chain, and its context."""


@dataclasses.dataclass(frozen=True)
class Likelihood:
    """In nats an image. Both figures err upwards, and each `_se` is a standard error over images."""

    images: int
    samples: int
    negative_bound: float
    negative_bound_se: float
    negative_log_likelihood: float
    """By importance sampling, with `samples` chains for each image."""
    negative_log_likelihood_se: float


def _flat(images: tf.Tensor) -> tf.Tensor:
    return tf.reshape(images, [-1, math.prod(images.shape[1:])])


@keras.saving.register_keras_serializable("tfmcgan")
class HamiltonianVAE(BoundModel, DataModel):
    """Bernoulli pixels from a Gaussian code. Images in 0..1 are binarised afresh at each step."""

    largest_gradient = 100.0
    default_minutes = 10.0

    def __init__(self, shape: Sequence[int], config: VAEConfig | None = None, seed: int = 0, **kwargs: Any):
        super().__init__(seed, **kwargs)
        self.shape, self.config = tuple(shape), config or VAEConfig()
        config, seeded, pixels = self.config, networks.initializers(seed), math.prod(shape)
        self.decoder = networks.decoder(self.shape, config, seeded)
        self.mean_image = self.add_weight(self.shape, "zeros", trainable=False)
        self.pixel_bias = self.add_weight((pixels,), "zeros")
        self.start_bias = self.add_weight((2 * config.latent,), "zeros")
        if config.inference_network:
            self.encoder = networks.encoder(self.shape, config, seeded)
            self.to_start = self.add_weight((config.hidden, 2 * config.latent), *next(seeded).values())
        self.transitions = []
        if config.leapfrog_steps:
            units = min(config.hidden, 128)
            features = config.hidden if config.inference_network else pixels
            self.to_context = self.add_weight((features, units), *next(seeded).values())
            length = max(n for n in range(1, _LONGEST_MOVE + 1) if config.leapfrog_steps % n == 0)
            moves = config.leapfrog_steps // length
            transition = HamiltonianTransition(
                moves, length, units, partial_refresh=moves > 1, step_size=0.1, dtype="float32"
            )
            transition.build((None, config.latent))
            self.transitions.append(transition)
        self.built = True

    @classmethod
    def for_data(cls, data: Any, seed: int = 0, **settings: Any) -> "HamiltonianVAE":
        """A model for the images of `data`, which begins by predicting their mean. See `VAEConfig`."""
        data = load_data(data)
        if not data.is_image:
            raise UserError(f"the autoencoder models images, but {data.source} holds vectors")
        model = cls(data.shape, VAEConfig().replace(**settings), seed)
        model.mean_image.assign(data.mean)
        object.__setattr__(model, "data_options", data.options)
        model.pixel_bias.assign(logit(np.clip(np.ravel(data.mean), 1e-3, 1 - 1e-3)))
        return model

    @property
    def batch_size(self) -> int:
        return self.config.batch_size

    @property
    def _suits_xla(self) -> bool:
        # On a CPU its transposed convolutions take twice as long as TensorFlow's own.
        return self.config.arch == "dense"

    def get_config(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "config": dataclasses.asdict(self.config), "seed": self.seed}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "HamiltonianVAE":
        return cls(config["shape"], VAEConfig().replace(**config["config"]), config["seed"])

    def compile(self, optimizer: Any = None, **kwargs: Any) -> None:
        """With no arguments: Adam, with weight decay."""
        # Without decay, idle units grow large weights, and a rare image that wakes them gets a wild start.
        optimizer = optimizer or keras.optimizers.Adam(
            self.config.learning_rate, beta_2=0.99, weight_decay=0.05
        )
        super().compile(
            optimizer, **{"jit_compile": self._suits_xla and not tf.distribute.has_strategy()} | kwargs
        )
        self.optimizer.build(self.trainable_weights)

    def _logits(self, z: tf.Tensor) -> tf.Tensor:
        return self.decoder(z) + self.pixel_bias

    def _binarise(self, images: tf.Tensor, seed: Seed) -> tf.Tensor:
        return tf.cast(noise.uniform(seed, self.shape) < images, tf.float32)

    def _encode(self, binary: tf.Tensor) -> tuple[Gaussian, tf.Tensor | None]:
        """Where each image's chain starts, and what the reverse model is told about the image."""
        centred = binary - self.mean_image
        if self.config.inference_network:
            features = self.encoder(centred)
            start = self.start_bias + features @ self.to_start
        else:
            features, start = _flat(centred), self.start_bias
        return Gaussian(
            *tf.split(start, 2, axis=-1)
        ), features @ self.to_context if self.transitions else None

    def _estimate(
        self, binary: tf.Tensor, start: Gaussian, context: tf.Tensor | None, seed: Seed
    ) -> Estimate:
        def log_joint(z: tf.Tensor) -> tf.Tensor:
            logits = self._logits(z)
            return tf.reduce_sum(_flat(binary) * logits - tf.nn.softplus(logits), -1) + standard_log_prob(z)

        # The decoder learns through every leapfrog step too. Cutting that path saves a quarter of the time,
        # but loses nats.
        return mcvi_bound(log_joint, start, self.transitions, seed, context)

    def bounds(self, batch: tf.Tensor, seed: Seed, training: bool) -> tf.Tensor:
        pixel_seed, chain_seed = noise.split(seed)
        binary = self._binarise(batch, pixel_seed)
        estimate = self._estimate(binary, *self._encode(binary), chain_seed)
        if not (training and self.config.warm_up):
            return estimate.bound
        # At its full cost from the start, half of the code falls out of use for good. Only the gradient is
        # discounted, so that the logged loss is always the bound.
        cost = estimate.log_prob - standard_log_prob(estimate.z) - estimate.bound
        discount = tf.nn.relu(
            1 - tf.cast(self.optimizer.iterations.value + 1, tf.float32) / self.config.warm_up
        )
        return estimate.bound + discount * (cost - tf.stop_gradient(cost))

    def train_step(self, batch: Any) -> dict[str, tf.Tensor]:
        return self._gatherable(super().train_step(self.examples(batch)))

    def test_step(self, batch: Any) -> dict[str, tf.Tensor]:
        return self._gatherable(super().test_step(self.examples(batch)))

    def pixel_means(self, seed: Seed) -> tf.Tensor:
        """The image that one draw from the prior decodes to, for each seed."""
        z = noise.normal(seed, [self.config.latent])
        return tf.reshape(tf.sigmoid(self._logits(z)), [-1, *self.shape])

    def serving_signatures(self) -> dict[str, Any]:
        """`sample(seed, steps)`, as a chain has it. One draw is already exact, so `steps` is ignored."""
        specs = [tf.TensorSpec([None], tf.int64, "seed"), tf.TensorSpec([None], tf.int32, "steps")]

        @tf.function(input_signature=specs, autograph=False)
        def sample(seed: tf.Tensor, steps: tf.Tensor) -> dict[str, tf.Tensor]:
            return {"x": self.pixel_means(seed)}

        return {"serving_default": sample, "sample": sample}

    def encode_for_test(self, images: tf.Tensor, indices: tf.Tensor) -> Encoded:
        """The binarisation follows from each image's index alone, so every model meets the same test set."""
        binary = self._binarise(images, noise.fold(0, indices))
        return binary, *self._encode(binary)

    def log_weights(self, encoded: Encoded, indices: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        """Those of the `sample`-th chain for each image."""
        seed = noise.fold(noise.fold(self.stream("report"), indices), sample)
        return self._estimate(*encoded, seed).log_weight

    @functools.cached_property
    def _compiled_log_weights(self) -> Any:
        return tf.function(self.log_weights, jit_compile=self._suits_xla, autograph=False)

    def _block_log_weights(self, data: Data, block: np.ndarray, samples: int, rows: int) -> np.ndarray:
        """[samples, images]. Rows that the images leave free run further chains of theirs."""
        indices, copies = np.resize(block, rows), rows // len(block)
        encoded, copy = self.encode_for_test(data.take(indices), indices), np.arange(rows) // len(block)
        calls = [
            self._compiled_log_weights(encoded, indices, first + copy) for first in range(0, samples, copies)
        ]
        return np.array(calls, np.float64)[:, : copies * len(block)].reshape(-1, len(block))[:samples]

    def test_report(
        self,
        data: Data,
        samples: int = TEST_SAMPLES,
        most_images: int | None = None,
        progress: Callable[[int], Any] | None = None,
    ) -> Likelihood:
        """Run `samples` chains for each image of `data`, or for `most_images` evenly spaced ones.

        `progress(count)` hears of each block of images as it is finished.
        """
        total = len(data) if most_images is None else min(len(data), most_images)
        if min(samples, total) < 1:
            raise UserError(f"a report needs at least 1 sample and 1 image, not {samples} and {total}")
        if tuple(data.shape) != self.shape:
            raise UserError(f"the model takes images of shape {self.shape}, not {tuple(data.shape)}")
        chosen = np.arange(total) * len(data) // total
        # Every call has this many rows, so that no count of images needs a program of its own.
        rows = int(np.clip(_PIXELS_AT_ONCE // math.prod(self.shape), 1, _MOST_ROWS))
        bounds, evidences = [], []
        for first in range(0, total, rows):
            log_weights = self._block_log_weights(data, chosen[first : first + rows], samples, rows)
            bounds.append(log_weights.mean(0))
            evidences.append(logsumexp(log_weights, 0) - math.log(samples))
            if progress:
                progress(log_weights.shape[1])
        losses = [-np.concatenate(blocks) for blocks in (bounds, evidences)]
        figures = [float(figure(values)) for values in losses for figure in (np.mean, standard_error)]
        return Likelihood(total, samples, *figures)
