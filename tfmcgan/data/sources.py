"""Telling the kinds of source apart."""

from pathlib import Path
from typing import Any

import numpy as np

from tfmcgan.data.dataset import Data


def load_data(source: Any = "mnist", *, data_dir: Any = None, image_size: Any = None) -> Data:
    """Load MNIST or an array."""
    if isinstance(source, Data):
        return source
    if isinstance(source, str) and source == "mnist":
        names = tuple("0123456789")
        with np.load(Path(__file__).with_name("mnist.npz")) as file:
            test = Data(
                file["x_test"].reshape(-1, 28, 28, 1), file["y_test"].astype(int), names, source=source
            )
            values, labels = file["x_train"].reshape(-1, 28, 28, 1), file["y_train"].astype(int)
        return Data(values, labels, names, test, source, {"source": source})
    array = np.load(source) if isinstance(source, str | Path) else np.asarray(source)
    if array.ndim == 2:
        return Data(array.astype(np.float32))
    pixels = array if array.dtype == np.uint8 else np.rint(array * 255).astype(np.uint8)
    return Data(pixels.reshape(*array.shape[:3], -1))
