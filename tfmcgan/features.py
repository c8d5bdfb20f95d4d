"""Features that need no labels: fixed random networks, or a pretrained one."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import tensorflow as tf
from scipy.spatial.distance import pdist

from tfmcgan.errors import UserError, first_line

Embedding: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""States in the data's units, to features [n, d]."""

PRETRAINED = {"dinov2": "hf://facebook/dinov2-small", "resnet18": "hf://timm/resnet18.a1_in1k"}
# Half the side that both were trained at, for a quarter of the cost.
_PRETRAINED_SIDE = 112
_IMAGENET_MEAN, _IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LONGEST_SIDE = 64
RANDOM_FEATURES = 128
_MAPS = (16, 32, 32)
_PROJECTED_SIDE = 8
_VALUES_AT_ONCE = 400_000


def in_blocks(
    network: Callable[[tf.Tensor], tf.Tensor], shape: tuple[int, ...], most: int = 512
) -> Embedding:
    """Trace `network` once, and apply it to any number of states, a few at a time."""
    graph = tf.function(network, [tf.TensorSpec([None, *shape])], autograph=False)
    rows = max(1, min(most, _VALUES_AT_ONCE // math.prod(shape)))

    def embed(states: np.ndarray) -> np.ndarray:
        starts = range(0, len(states), rows)
        return np.concatenate([graph(np.asarray(states[at : at + rows], np.float32)) for at in starts])

    return embed


def working_size(shape: tuple[int, ...]) -> tuple[int, int]:
    """The height and width at which our own networks look at images of this shape."""
    shrink = min(1, _LONGEST_SIDE / max(shape[:2]))
    return math.ceil(shape[0] * shrink), math.ceil(shape[1] * shrink)


def fourier_features(x: tf.Tensor, typical_distance: float) -> tf.Tensor:
    """Random Fourier features of vectors (Rahimi and Recht 2007), at three length scales.

    The vectors themselves would not do: any Gaussian with the data's two moments would score zero.
    """
    lengths = typical_distance * np.resize([0.2, 0.4, 0.8], RANDOM_FEATURES // 2)
    phases = x @ np.float32(np.random.default_rng(0).normal(size=(x.shape[1], len(lengths))) / lengths)
    return tf.concat([tf.cos(phases), tf.sin(phases)], 1)


def convolutional_features(x: tf.Tensor) -> tf.Tensor:
    """An untrained convolutional network (after Naeem et al. 2020).

    The last layer, projected, says where things are. The mean of each earlier map says how sharp they are.
    """
    rng = np.random.default_rng(0)
    textures = []
    for maps in _MAPS:
        kernel = rng.normal(size=(3, 3, x.shape[-1], maps))
        # Filters that sum to zero answer to edges, and not to brightness.
        kernel[..., ::2] -= kernel[..., ::2].mean(axis=(0, 1))
        x = tf.nn.relu(tf.nn.conv2d(x, np.float32(kernel / np.sqrt(4.5 * x.shape[-1])), 2, "SAME"))
        textures.append(tf.reduce_mean(x, axis=(1, 2)))
    x = tf.nn.avg_pool2d(x, *[math.ceil(max(x.shape[1:3]) / _PROJECTED_SIDE)] * 2, "SAME")
    width = math.prod(x.shape[1:])
    projection = rng.normal(size=(width, RANDOM_FEATURES - sum(_MAPS[:-1]))) / math.sqrt(width)
    return tf.concat([*textures[:-1], tf.reshape(x, [-1, width]) @ np.float32(projection)], axis=1)


def random_fourier(examples: np.ndarray, scale: np.ndarray) -> Embedding:
    """`fourier_features`, scaled to suit `examples`."""
    centre = examples.mean(axis=0)
    typical = np.sqrt(pdist((examples - centre) / scale, "sqeuclidean").mean()) or 1.0
    embed = in_blocks(lambda x: fourier_features(x, typical), centre.shape, most=_VALUES_AT_ONCE)
    return lambda states: embed((states - centre) / scale)


def random_convolutions(examples: np.ndarray) -> Embedding:
    """`convolutional_features`, scaled to suit `examples`."""
    shape, centre = examples.shape[1:], examples.mean()
    size = working_size(shape)

    def network(x: tf.Tensor) -> tf.Tensor:
        return convolutional_features((x if size == shape[:2] else tf.image.resize(x, size, "area")) - centre)

    unscaled = in_blocks(network, shape)
    sd = unscaled(examples).std(axis=0)
    # Scaling each group as a whole keeps a map that hardly varies from being blown up.
    groups = np.split(sd, np.cumsum(_MAPS[:-1]))
    scale = np.concatenate([np.full_like(group, np.sqrt(np.mean(group**2)) or 1) for group in groups])
    return lambda states: unscaled(states) / scale


def pretrained(name: str, shape: tuple[int, ...]) -> Embedding:
    """The pooled last layer of a network in `PRETRAINED`, which keras-hub downloads on first use."""
    if len(shape) != 3:
        raise UserError(f"{name} features are for images, and this data holds vectors")
    side = _PRETRAINED_SIDE
    try:
        import keras_hub

        backbone = keras_hub.models.Backbone.from_preset(PRETRAINED[name], image_shape=(side, side, 3))
    except ImportError as error:
        raise UserError(
            f"{name} features need the extra: pip install '.[pretrained]' ({first_line(error)})"
        ) from error
    except Exception as error:
        # The hub's client has error types of its own for each way in which a download fails.
        raise UserError(f"cannot load {PRETRAINED[name]}: {first_line(error)}") from error

    def network(x: tf.Tensor) -> tf.Tensor:
        x = tf.image.resize(tf.clip_by_value(x, 0, 1), (side, side), antialias=True)
        # Broadcasting makes grey images into colour ones.
        x = (x - _IMAGENET_MEAN) / _IMAGENET_SD
        if name == "dinov2":
            return backbone({"images": x})[:, 0]
        return tf.reduce_mean(backbone(x), axis=(1, 2))

    return in_blocks(network, shape, most=32)
