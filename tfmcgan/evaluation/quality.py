"""How good the samples at one step are: distance, precision and recall, class balance, and copying."""

import math
from typing import Any

import numpy as np

from tfmcgan import metrics
from tfmcgan.evaluation.yardstick import Seen, Yardstick

_MOST_COMPARED = 5000
_QUERIES = 500
# Of the median distance from a held-out example to its nearest training example.
_COPY_DISTANCE = 1 / 3


def quality(samples: np.ndarray, seen: Seen, yardstick: Yardstick, count: int) -> dict[str, Any]:
    distance, floor = yardstick.distance(seen.features[:count]), yardstick.floor(count)
    compared = min(count, _MOST_COMPARED)
    real = yardstick.real.features[:compared]
    precision, recall = metrics.precision_recall(real, seen.features[:compared])
    best_precision, best_recall = metrics.precision_recall(real, yardstick.unseen.features[:compared])
    return {
        "distance": distance,
        "floor": floor,
        "excess": (distance - floor) / yardstick.spread,
        "precision": precision,
        "recall": recall,
        "held_out_precision": best_precision,
        "held_out_recall": best_recall,
        "variance_ratio": float(yardstick.plain(samples).var(axis=0).sum() / yardstick.variance),
    }


def class_balance(seen: Seen, yardstick: Yardstick) -> dict[str, Any] | None:
    if seen.classes is None or yardstick.real.classes is None:
        return None
    # The classifier judges the data too, so that its own bias is not blamed on the chain.
    shares, expected = yardstick.shares(seen.classes), yardstick.shares(yardstick.real.classes)
    # With 20 expected, chance alone leaves fewer than a quarter of them once in 60,000 times.
    missing = (shares < expected / 4) & (expected * len(seen.classes) >= 20)
    return {
        "names": yardstick.class_names,
        "classifier_accuracy": yardstick.accuracy,
        "shares": shares.tolist(),
        "data_shares": expected.tolist(),
        "total_variation": metrics.total_variation(shares, expected),
        "missing": [yardstick.class_names[index] for index in np.flatnonzero(missing)],
    }


def copying(samples: np.ndarray, yardstick: Yardstick) -> tuple[dict[str, Any], np.ndarray]:
    """How near samples come to training examples, beside held-out data; and pairs, closest first."""
    data, samples, held_out = yardstick.data, samples[:_QUERIES], yardstick.held_out.first(_QUERIES)
    queries = yardstick.plain(np.concatenate([samples, held_out.take()]))
    own = np.full(len(queries), -1)
    if held_out.data is data:
        own[len(samples) :] = held_out.rows
    distance, neighbour = np.full(len(queries), np.inf), np.zeros(len(queries), int)
    for rows in np.array_split(np.arange(len(data)), math.ceil(len(data) / max(4, yardstick.rows_at_once))):
        found, index = metrics.nearest(queries, yardstick.plain(data.take(rows)), own - rows[0])
        closer = found < distance
        distance[closer], neighbour[closer] = found[closer], rows[index[closer]]
    ours, natural = np.split(distance, [len(samples)])
    usual = float(np.median(natural))
    result = {
        # Where most examples have exact twins, as discrete data does, a copy cannot be told from a draw.
        "novelty": float(np.median(ours)) / usual if usual else None,
        "copies": float(np.mean(ours < _COPY_DISTANCE * usual)),
        "held_out_copies": float(np.mean(natural < _COPY_DISTANCE * usual)),
    }
    order = np.argsort(ours)
    return result, np.stack([samples[order], data.take(neighbour[order])])
