"""Training data from wherever users keep it. Only batches and TensorFlow's own sources import TensorFlow."""

from tfmcgan.data.dataset import Data
from tfmcgan.data.sources import load_data

__all__ = ["Data", "load_data"]
