"""How good the samples at one step are: distance, precision and recall, class balance, and copying."""

import math
import warnings
from typing import Any

import numpy as np
from scipy.cluster import hierarchy, vq

from tfmcgan import metrics
from tfmcgan.evaluation.yardstick import Seen, Yardstick

_MOST_COMPARED = 5000
_QUERIES = 500
_MOST_CLUSTERS = 20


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


def _missing(shares: np.ndarray, expected: np.ndarray, samples: int) -> np.ndarray:
    # With 20 expected, chance alone leaves fewer than a quarter of them once in 60,000 times.
    return (shares < expected / 4) & (expected * samples >= 20)


def class_balance(seen: Seen, yardstick: Yardstick) -> dict[str, Any] | None:
    if seen.classes is None or yardstick.real.classes is None or yardstick.unseen.classes is None:
        return None
    shares, expected = yardstick.shares(seen.classes), yardstick.shares(yardstick.real.classes)
    # A weak classifier skews the classes of held-out data too, which must not be blamed on the chain.
    held_out = yardstick.shares(yardstick.unseen.classes)
    missing = _missing(shares, np.minimum(expected, held_out), len(seen.classes))
    return {
        "names": yardstick.class_names,
        "classifier_accuracy": yardstick.accuracy,
        "shares": shares.tolist(),
        "data_shares": expected.tolist(),
        "total_variation": metrics.total_variation(shares, expected),
        "held_out_total_variation": metrics.total_variation(held_out, expected),
        "missing": [yardstick.class_names[index] for index in np.flatnonzero(missing)],
    }


def mode_coverage(seen: Seen, yardstick: Yardstick) -> dict[str, Any] | None:
    """Without labels, clusters of the data's features stand in for classes (Richardson and Weiss 2018)."""
    if seen.classes is not None:
        return None
    real = yardstick.real.features[:_MOST_COMPARED].astype(np.float64)
    wanted = max(2, min(_MOST_CLUSTERS, len(real) // 10, len(np.unique(real, axis=0))))
    # A cluster that ends up empty does no harm.
    with warnings.catch_warnings(action="ignore"):
        centres, _ = vq.kmeans2(real, wanted, minit="++", seed=0)
    # k-means cuts one tight mode into pieces, and samples a little off centre would seem to miss some.
    modes = hierarchy.fclusterdata(centres, np.sqrt(yardstick.spread) / 2, "distance", method="average") - 1
    shares, expected = (
        metrics.class_shares(modes[metrics.nearest(features, centres)[1]], modes.max() + 1)
        for features in (seen.features, real)
    )
    return {
        "shares": shares.tolist(),
        "data_shares": expected.tolist(),
        "missed_share": float(expected[_missing(shares, expected, len(seen.features))].sum()),
    }


def _training_neighbours(
    states: np.ndarray, own: np.ndarray, yardstick: Yardstick
) -> tuple[np.ndarray, np.ndarray]:
    """Distances [n, 2] to the two nearest training examples other than `own`, and their rows."""
    data, queries = yardstick.data, yardstick.plain(states)
    distance, row = np.empty((len(states), 0)), np.empty((len(states), 0), int)
    for block in np.array_split(np.arange(len(data)), math.ceil(len(data) / max(6, yardstick.rows_at_once))):
        found, index = metrics.nearest(queries, yardstick.plain(data.take(block)), 3)
        found[block[index] == own[:, None]] = np.inf
        distance, row = np.hstack([distance, found]), np.hstack([row, block[index]])
        best = distance.argsort(axis=1)[:, :2]
        distance, row = np.take_along_axis(distance, best, 1), np.take_along_axis(row, best, 1)
    return distance, row


def copying(samples: np.ndarray, yardstick: Yardstick) -> tuple[dict[str, Any], np.ndarray]:
    """How near samples come to training examples, beside held-out data; and pairs, likeliest copies first."""
    samples, held_out = samples[:_QUERIES], yardstick.held_out.first(_QUERIES)
    ours, natural = slice(len(samples)), slice(len(samples), None)
    own = np.full(len(samples) + held_out.count, -1)
    if held_out.data is yardstick.data:
        own[natural] = held_out.rows
    distance, row = _training_neighbours(np.concatenate([samples, held_out.take()]), own, yardstick)
    first, second = distance.T
    usual = float(np.median(first[natural]))
    # A copy, even a blurred one, singles out one example. The second test finds copies of repeated ones.
    copied = (first < second / 2) | (first < usual / 10)
    result = {
        # Where most examples have exact twins, as discrete data does, a copy cannot be told from a draw.
        "novelty": float(np.median(first[ours])) / usual if usual else None,
        "copies": float(copied[ours].mean()),
        "held_out_copies": float(copied[natural].mean()),
        "standard_error": float(
            np.sqrt(sum(copied[part].var() / copied[part].size for part in (ours, natural)))
        ),
    }
    order = np.argsort(first[ours] / (second[ours] + 1e-12))
    return result, np.stack([samples[order], yardstick.data.take(row[order, 0])])
