"""Keras callbacks for chains."""

import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from tfmcgan import pictures
from tfmcgan.files import atomic
from tfmcgan.loading import Generator, load
from tfmcgan.sampling import Chain

_CONSTANT_SHARE = 0.2
_VALUES_DRAWN = 5_000_000


def draw_chains(chain: Chain, seed: int = 0) -> Image.Image:
    """The same 100 chains from π⁰ at the steps that the paper shows. Large images get fewer."""
    side = max(1, min(10, math.isqrt(_VALUES_DRAWN // math.prod(chain.shape))))
    n = side**2 if len(chain.shape) == 3 else 1000
    if isinstance(chain, Generator):
        return pictures.picture(chain.sample(n, seed=seed))
    return pictures.side_by_side(pictures.frames(chain.trace(n, pictures.SHOWN_STEPS, seed)))


class SampleGrid(keras.callbacks.Callback):
    """Every few epochs, draw the chains to a PNG file in `folder` and to TensorBoard's `log_dir`."""

    def __init__(
        self, folder: str | Path | None = None, log_dir: str | Path | None = None, every: int = 1
    ) -> None:
        super().__init__()
        self.folder, self.log_dir, self.every = folder, log_dir, every

    def on_train_begin(self, logs: Any = None) -> None:
        self._chain = load(self.model)
        self._writer = (
            tf.summary.create_file_writer(str(Path(self.log_dir) / "samples")) if self.log_dir else None
        )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if (epoch + 1) % self.every:
            return
        image = draw_chains(self._chain)
        if self.folder:
            Path(self.folder).mkdir(parents=True, exist_ok=True)
            with atomic(Path(self.folder) / f"epoch-{epoch + 1:04}.png") as draft:
                image.save(draft)
        if self._writer:
            with self._writer.as_default(step=epoch):
                tf.summary.image("chains", np.atleast_3d(np.asarray(image))[None])
            self._writer.flush()

    def on_train_end(self, logs: Any = None) -> None:
        if self._writer:
            self._writer.close()


class Anneal(keras.callbacks.Callback):
    """Hold each learning rate for the first fifth of `fit`, then lower it linearly to zero."""

    def set_model(self, model: keras.Model) -> None:
        super().set_model(model)
        if model.optimizer is not getattr(self, "_optimizer", None):
            self._optimizer = model.optimizer
            optimizers = getattr(model.optimizer, "optimizers", [model.optimizer])
            self._rates = [(each.learning_rate, each.learning_rate.numpy()) for each in optimizers]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        # Resetting a variable costs as much as a small step, and the rate changes slowly.
        if batch % 10 == 0:
            within = batch / self.params["steps"] if self.params["steps"] else 0.5
            self.set_progress((self._epoch + within) / self.params["epochs"])

    def on_train_end(self, logs: Any = None) -> None:
        self.set_progress(0)

    def set_progress(self, fraction: float) -> None:
        for variable, peak in self._rates:
            variable.assign(peak * min(1, max(0, 1 - fraction) / (1 - _CONSTANT_SHARE)))
