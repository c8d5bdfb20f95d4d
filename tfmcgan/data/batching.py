"""Shuffled batches as `tf.data` pipelines, in an order that is a pure function of the seed."""

import math
from functools import lru_cache

import numpy as np
import tensorflow as tf

from tfmcgan.data.blocks import BLOCK_ELEMENTS
from tfmcgan.data.dataset import Data
from tfmcgan.errors import UserError

MOST_BATCHES_PER_FETCH = 64


class _Fetcher:
    """Reads many batches at once, because a call from TensorFlow into Python costs more than a batch."""

    def __init__(self, data: Data, batch_size: int) -> None:
        if batch_size < 1:
            raise UserError(f"the batch size must be at least 1, not {batch_size}")
        self.data = data
        self.batch_shape = (batch_size, *data.shape)
        self.batches = min(max(1, BLOCK_ELEMENTS // math.prod(self.batch_shape)), MOST_BATCHES_PER_FETCH)
        self._order = lru_cache(maxsize=1)(self._shuffle)

    def _shuffle(self, seed: int, epoch: int) -> np.ndarray:
        order = np.arange(len(self.data), dtype=np.min_scalar_type(len(self.data)))
        np.random.default_rng([seed % 2**64, epoch]).shuffle(order)
        return order

    def _read(self, seed: np.ndarray, first_batch: np.ndarray) -> np.ndarray:
        """Cut the batches out of the endless sequence of one shuffled pass after another."""
        count = len(self.data)
        start = int(first_batch) * self.batch_shape[0]
        stop = start + self.batches * self.batch_shape[0]
        indices = [
            self._order(int(seed), epoch)[max(start - epoch * count, 0) : stop - epoch * count]
            for epoch in range(start // count, (stop - 1) // count + 1)
        ]
        return self.data.take(np.concatenate(indices)).reshape(self.batches, *self.batch_shape)

    def __call__(self, seed: tf.Tensor | int, first_batch: tf.Tensor) -> tf.Tensor:
        fetched = tf.numpy_function(self._read, [seed, first_batch], tf.float32, stateful=False)
        return tf.ensure_shape(fetched, (self.batches, *self.batch_shape))


def _finish(batches: tf.data.Dataset, cardinality: int) -> tf.data.Dataset:
    options = tf.data.Options()
    # There are no files to share out: every worker makes the same batch and keeps its own part.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    # Handing each small batch over from another thread would cost more than making it.
    options.experimental_optimization.inject_prefetch = False
    options.autotune.enabled = False
    return batches.apply(tf.data.experimental.assert_cardinality(cardinality)).with_options(options)


def endless(data: Data, batch_size: int, seed: int, first_batch: int) -> tf.data.Dataset:
    fetch = _Fetcher(data, batch_size)
    starts = tf.data.Dataset.counter(first_batch, fetch.batches)
    fetched = tf.data.Dataset.zip(tf.data.Dataset.from_tensors(np.int64(seed)).repeat(), starts).map(fetch)
    return _finish(fetched.prefetch(1).unbatch(), tf.data.INFINITE_CARDINALITY)


def one_pass(data: Data, batch_size: int, seed: int) -> tf.data.Dataset:
    fetch = _Fetcher(data, batch_size)
    count = math.ceil(len(data) / batch_size)
    epoch_seed = (
        tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
        .take(1)
        .flat_map(lambda drawn: tf.data.Dataset.from_tensors(drawn).repeat())
    )
    fetched = tf.data.Dataset.zip(epoch_seed, tf.data.Dataset.range(0, count, fetch.batches)).map(fetch)
    return _finish(fetched.prefetch(1).unbatch().take(count), count)
