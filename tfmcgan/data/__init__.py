"""Training data from wherever users keep it. Only batches and TensorFlow's own sources load TensorFlow."""

from tfmcgan.data.dataset import Data
from tfmcgan.data.sources import load_data
from tfmcgan.data.states import read_images

__all__ = ["Data", "load_data", "read_images"]
