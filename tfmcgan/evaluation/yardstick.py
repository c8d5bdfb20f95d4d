"""What chains are measured against: the data, seen through features."""

import functools
import math
from typing import NamedTuple

import numpy as np

from tfmcgan import features
from tfmcgan.classifier import Classifier
from tfmcgan.data import Data
from tfmcgan.errors import UserError
from tfmcgan.holdout import Part, split
from tfmcgan.metrics import Gaussian, class_shares

MOST_CLASSES = 200
_VALUES_AT_ONCE = 2**23
_FLOOR_REPEATS = 8
_PRETRAINED_REFERENCE, _PRETRAINED_HELD_OUT = 4000, 1000


class Seen(NamedTuple):
    """Features [..., d] of some states, and their classes [...] if there is a classifier."""

    features: np.ndarray
    classes: np.ndarray | None


class Yardstick:
    """The features of the reference data and of held-out data, and the means to find those of a chain."""

    def __init__(self, data: Data, pretrained: str | None = None) -> None:
        self.data = data
        self.reference, self.held_out = split(data)
        if not data.sd.any():
            raise UserError(
                f"all examples in {data.source} are the same, so there is nothing to compare with"
            )
        # Columns of a table have units of their own, and pixels do not.
        self._scale = np.ones_like(data.sd) if data.is_image else np.where(data.sd > 0, data.sd, 1)
        self.variance = float(np.square(data.sd / self._scale).sum())
        """The data's total variance in `plain` coordinates."""
        self.rows_at_once = max(2, _VALUES_AT_ONCE // math.prod(data.shape))
        labelled = data.labels is not None and 2 <= len(np.unique(data.labels)) <= MOST_CLASSES
        self._embed: features.Embedding | None = None
        examples = self.reference.first(min(1000, self.rows_at_once)).take()
        if pretrained:
            self.name, self._embed = pretrained, features.pretrained(pretrained, data.shape)
            self.reference = self.reference.first(_PRETRAINED_REFERENCE)
            self.held_out = self.held_out.first(_PRETRAINED_HELD_OUT)
        elif not data.is_image:
            self.name, self._embed = "random Fourier", features.random_fourier(examples, self._scale)
        elif labelled:
            self.name = "classifier"
        else:
            self.name, self._embed = "random convolutional", features.random_convolutions(examples)
        self._classifier = Classifier(data) if labelled else None
        self.class_names = list(data.class_names) if labelled else []
        self.real, self.unseen = self._look_at(self.reference), self._look_at(self.held_out)
        self.target = Gaussian.fit(self.real.features)
        self.spread = float(np.square(self.target.root).sum())
        """The features' total variance, which is the least distance that a constant output can score."""
        self._floors: dict[int, float] = {}

    def plain(self, states: np.ndarray) -> np.ndarray:
        """States as flat rows in which Euclidean distance makes sense."""
        return ((states - self.data.mean) / self._scale).reshape(len(states), -1)

    def look(self, states: np.ndarray) -> Seen:
        hidden, classes = self._classifier(states) if self._classifier else (np.empty(0), None)
        return Seen(self._embed(states) if self._embed else hidden, classes)

    def classes(self, states: np.ndarray) -> np.ndarray:
        assert self._classifier
        return self._classifier(states)[1]

    def _look_at(self, part: Part) -> Seen:
        blocks = np.array_split(part.rows, math.ceil(part.count / self.rows_at_once))
        embedded, classes = zip(*(self.look(part.data.take(rows)) for rows in blocks), strict=True)
        return Seen(np.concatenate(embedded), np.concatenate(classes) if self._classifier else None)

    def distance(self, embedded: np.ndarray) -> float:
        """The Fréchet distance from these features to those of the reference data."""
        return Gaussian.fit(embedded).distance(self.target)

    def floor(self, count: int) -> float:
        """The distance that `count` held-out examples score, averaged over disjoint sets of them."""
        if count not in self._floors:
            repeats = min(_FLOOR_REPEATS, self.held_out.count // count)
            sets = np.split(self.unseen.features[: repeats * count], repeats)
            self._floors[count] = float(np.mean([self.distance(chosen) for chosen in sets]))
        return self._floors[count]

    def shares(self, classes: np.ndarray) -> np.ndarray:
        return class_shares(classes, len(self.class_names))

    @property
    def accuracy(self) -> float | None:
        """The classifier's, on the held-out data."""
        return float(np.mean(self.unseen.classes == self.held_out.labels)) if self._classifier else None


@functools.lru_cache(maxsize=1)
def yardstick_for(data: Data, pretrained: str | None) -> Yardstick:
    """Studies measure many models against one `Data` object, so the last yardstick is kept."""
    return Yardstick(data, pretrained)
