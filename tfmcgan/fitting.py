"""`fit` and `evaluate` for models that learn from data."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmcgan.data import Data, load_data
from tfmcgan.errors import UserError


class DataModel(keras.Model):
    """Takes a `Data`, or an array as `load_data` scales it, or a `tf.data.Dataset` of bytes or of 0..1."""

    shape: tuple[int, ...]
    seed: int

    @property
    def batch_size(self) -> int:
        """The examples that one iteration uses on one device."""
        raise NotImplementedError

    def fit(self, x: Any = None, *arguments: Any, validation_data: Any = None, **options: Any) -> Any:
        x = self._prepared(x, arguments, options)
        # Keras warns that it cannot shuffle a dataset, unless it is told not to try.
        options.setdefault("shuffle", not isinstance(x, tf.data.Dataset))
        validation_data = self._prepared(validation_data, (), {})
        return super().fit(x, *arguments, validation_data=validation_data, **options)

    def evaluate(self, x: Any = None, *arguments: Any, **options: Any) -> Any:
        x = self._prepared(x, arguments, options)
        return super().evaluate(x, *arguments, **options)

    def _prepared(self, x: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """`x` as Keras should see it. An array's batch size goes in `options`, unless the caller gave one."""
        if isinstance(x, tuple | list) and isinstance(x[0], np.ndarray):
            x = x[0]
        size = options.get("batch_size") or self.batch_size * self.distribute_strategy.num_replicas_in_sync
        if isinstance(x, Data):
            return x.batches(size, self.seed)
        if not isinstance(x, np.ndarray):
            return x
        if not arguments[1:]:
            options["batch_size"] = size
        return load_data(x).values if len(self.shape) == 3 else x

    def _gatherable(self, logs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        # Keras cannot gather scalars from several workers.
        several = isinstance(self.distribute_strategy, tf.distribute.MultiWorkerMirroredStrategy)
        return {name: tf.reshape(value, [1] if several else []) for name, value in logs.items()}

    def examples(self, batch: Any) -> tf.Tensor:
        """A batch as float32, without any labels."""
        x = tf.convert_to_tensor(keras.utils.unpack_x_y_sample_weight(batch)[0])
        if tuple(x.shape[1:]) != self.shape and (*x.shape[1:], 1) != self.shape:
            raise UserError(f"the model is for examples of shape {self.shape}, not {tuple(x.shape[1:])}")
        unit = 255 if len(self.shape) == 3 and x.dtype.is_integer else 1
        return tf.reshape(tf.cast(x, tf.float32) / unit, [-1, *self.shape])
