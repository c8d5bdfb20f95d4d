"""A small classifier of the user's own data, trained once and cached. It gives features and classes."""

import contextlib
import hashlib
import logging
import math
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import platformdirs
import tensorflow as tf
from keras import layers

from tfmcgan.data import Data
from tfmcgan.errors import DAMAGED_ARRAY
from tfmcgan.features import in_blocks, working_size
from tfmcgan.files import atomic
from tfmcgan.holdout import Part, split

FORMAT = 1
"""Part of each cached file's name. Raise it when the network or its training changes."""
FEATURES = 128
_BATCH = 128
_PASSES = 4
_FEWEST_STEPS = 300

_log = logging.getLogger(__name__)


def _network(data: Data) -> keras.Model:
    """States to (features, logits). The weights start the same each time, whatever the global seed."""
    seeds = keras.random.SeedGenerator(0)
    initial = keras.initializers.GlorotUniform(seeds)

    def activate(x: keras.KerasTensor) -> keras.KerasTensor:
        return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))

    x = states = keras.Input(data.shape)
    if data.is_image:
        if working_size(data.shape) != data.shape[:2]:
            x = layers.Resizing(*working_size(data.shape), antialias=True)(x)
        maps, size = 16, 5
        while max(x.shape[1:3]) > 4:
            x = activate(layers.Conv2D(maps, size, 2, "same", use_bias=False, kernel_initializer=initial)(x))
            maps, size = min(2 * maps, 64), 3
        x = layers.Flatten()(x)
    else:
        x = layers.Normalization(mean=data.mean, variance=np.where(data.sd > 0, data.sd, 1) ** 2)(x)
        x = activate(layers.Dense(FEATURES, use_bias=False, kernel_initializer=initial)(x))
    features = activate(layers.Dense(FEATURES, use_bias=False, kernel_initializer=initial)(x))
    logits = layers.Dense(len(data.class_names), kernel_initializer=initial)(features)
    return keras.Model(states, [features, logits])


def _batches(part: Part, steps: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    data = part.data
    assert data.labels is not None
    passes = [rng.permutation(part.rows) for _ in range(math.ceil(steps * _BATCH / part.count))]
    for rows in np.concatenate(passes)[: steps * _BATCH].reshape(steps, _BATCH):
        x = data.take(rows)
        if data.is_image:
            # Small shifts are worth more accuracy than a network of twice the cost.
            reach = np.array(data.shape[:2]) // 24
            for group in np.split(x, 8):
                group[:] = np.roll(group, rng.integers(-reach, reach + 1), axis=(1, 2))
        yield x, data.labels[rows].astype(np.int32)


def _train(network: keras.Model, part: Part) -> None:
    steps = max(_FEWEST_STEPS, _PASSES * part.count // _BATCH)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 10, warmup_target=0.01, warmup_steps=steps // 10
    )
    model = keras.Model(network.input, network.outputs[1])
    model.compile(
        keras.optimizers.AdamW(rate, weight_decay=0.05),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        jit_compile=False,
    )
    signature = tf.TensorSpec([_BATCH, *part.data.shape]), tf.TensorSpec([_BATCH], tf.int32)
    batches = tf.data.Dataset.from_generator(lambda: _batches(part, steps), output_signature=signature)
    model.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0)


def _cache_file(part: Part) -> Path:
    assert part.labels is not None
    digest = hashlib.sha256(f"{part.data.fingerprint} {len(part.data.class_names)}".encode())
    digest.update(np.array([part.rows, part.labels], np.int64).tobytes())
    return (
        platformdirs.user_cache_path("tfmcgan") / "classifiers" / f"v{FORMAT}-{digest.hexdigest()[:32]}.npz"
    )


class Classifier:
    """Read from the cache, or else trained now on labelled data. It never sees the held-out part."""

    def __init__(self, data: Data) -> None:
        reference, _ = split(data)
        network = _network(data)
        cached = _cache_file(reference)
        try:
            with np.load(cached, allow_pickle=False) as weights:
                network.set_weights(list(weights.values()))
        except (OSError, *DAMAGED_ARRAY):
            _log.info("training a classifier of %s, once for this data", data.source)
            _train(network, reference)
            # A read-only home costs only the time to train again.
            with contextlib.suppress(OSError):
                cached.parent.mkdir(parents=True, exist_ok=True)
                with atomic(cached) as draft:
                    np.savez(draft, *network.get_weights())
        self._apply = in_blocks(lambda x: tf.concat(network(x), axis=1), data.shape)

    def __call__(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last hidden layer [n, 128] and the predicted class [n] of states in the data's units."""
        features, logits = np.split(self._apply(states), [FEATURES], axis=1)
        return features, logits.argmax(axis=1)
