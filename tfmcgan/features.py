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


def random_fourier(examples: np.ndarray, scale: np.ndarray) -> Embedding:
    """Random Fourier features of vectors (Rahimi and Recht 2007), at three length scales.

    The vectors themselves would not do: any Gaussian with the data's two moments would score zero.
    """
    rng = np.random.default_rng(0)
    centre = examples.mean(axis=0)
    typical = np.sqrt(pdist((examples - centre) / scale, "sqeuclidean").mean()) or 1.0
    lengths = typical * np.resize([0.2, 0.4, 0.8], 64)
    frequencies = (rng.normal(size=(len(centre), len(lengths))) / lengths).astype(np.float32)

    def embed(states: np.ndarray) -> np.ndarray:
        phases = ((states - centre) / scale) @ frequencies
        return np.hstack([np.cos(phases), np.sin(phases)])

    return embed


def random_convolutions(examples: np.ndarray) -> Embedding:
    """An untrained convolutional network (after Naeem et al. 2020), scaled to suit `examples`.

    The last layer, projected, says where things are. The mean of each earlier map says how sharp they are.
    """
    rng = np.random.default_rng(0)
    shape = examples.shape[1:]
    size = working_size(shape)
    kernels = []
    for maps_in, maps_out in [(shape[-1], 16), (16, 32), (32, 32)]:
        kernel = rng.normal(size=(3, 3, maps_in, maps_out))
        # Filters that sum to zero answer to edges, and not to brightness.
        kernel[..., ::2] -= kernel[..., ::2].mean(axis=(0, 1))
        kernels.append(np.float32(kernel / np.sqrt(4.5 * maps_in)))
    projection = rng.normal(size=(math.prod(math.ceil(side / 8) for side in size) * 32, 80)).astype(
        np.float32
    )
    centre = examples.mean()

    def network(x: tf.Tensor) -> tf.Tensor:
        x = (x if size == shape[:2] else tf.image.resize(x, size, "area")) - centre
        textures = []
        for kernel in kernels:
            x = tf.nn.relu(tf.nn.conv2d(x, kernel, 2, "SAME"))
            textures.append(tf.reduce_mean(x, axis=(1, 2)))
        return tf.concat([*textures[:2], tf.reshape(x, [-1, len(projection)]) @ projection], axis=1)

    unscaled = in_blocks(network, shape)
    sd = unscaled(examples).std(axis=0)
    # Scaling each group as a whole keeps a map that hardly varies from being blown up.
    scale = np.concatenate(
        [np.full_like(group, np.sqrt(np.mean(group**2)) or 1) for group in np.split(sd, [16, 48])]
    )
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
