"""The problems of the sampler benchmarks, and how far a set of draws lies from their known answers."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfmcgan.exact.diagnostics import arviz
from tfmcgan.problems import PROBLEMS, LogProb, Mixture

POSTERIORS = ("german", "heart", "ionosphere", "sonar")
MULTIMODAL = ("mog2", "mog6", "ring5", "uneven_mixture")
NAMES = (*POSTERIORS, *MULTIMODAL, "ring", "banana", "funnel")


class Case(NamedTuple):
    name: str
    log_prob: Any
    dim: int
    statistics: Callable[[np.ndarray], np.ndarray]
    """Draws [chains, draws, dim] to the values [chains, draws, k] whose means are known."""
    truth: np.ndarray
    truth_error: Any = 0.0
    table: Any = None
    """A posterior's features, with the label as the last column."""

    def worst_error(self, draws: np.ndarray) -> float:
        """The largest distance of a statistic's mean from the truth, in standard errors."""
        values = np.moveaxis(self.statistics(draws), -1, 0).astype(float)
        errors = np.hypot([arviz().mcse(value) for value in values], self.truth_error)
        with np.errstate(divide="ignore"):
            return float(np.max(np.abs(values.mean((1, 2)) - self.truth) / errors))


def logistic_regression(features: np.ndarray, labels: np.ndarray) -> LogProb:
    """The joint density of 0/1 `labels` and N(0, I) weights: one for each feature, then an intercept.

    Each feature is standardised first, and a constant one becomes zero.
    """
    columns = np.asarray(features, float)
    sds = columns.std(0)
    standard = (columns - columns.mean(0)) / np.where(sds > 0, sds, 1)
    design = np.column_stack([standard, np.ones(len(columns))])
    signed = (2 * np.asarray(labels, float) - 1) * design.T

    def log_prob(weights: Any) -> Any:
        import tensorflow as tf

        prior = -(tf.reduce_sum(tf.square(weights), -1) + len(signed) * math.log(2 * math.pi)) / 2
        return prior + tf.reduce_sum(tf.math.log_sigmoid(tf.matmul(weights, signed)), -1)

    return log_prob


def _moments(name: str, log_prob: Any, mean: Any, variance: Any, **rest: Any) -> Case:
    def statistics(x: np.ndarray) -> np.ndarray:
        return np.concatenate([x, (x - mean) ** 2], -1)

    return Case(name, log_prob, len(mean), statistics, np.concatenate([mean, variance]), **rest)


def _posterior(name: str, folder: Path) -> Case:
    table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    known = json.loads((folder / "truth.json").read_text())[name]
    mean, sd = np.array(known["mean"]), np.array(known["sd"])
    # The truth is itself an estimate, rounded to four places.
    error = np.hypot(sd / math.sqrt(known["effective_draws"]), 3e-5)
    log_prob = logistic_regression(table[:, :-1], table[:, -1])
    return _moments(name, log_prob, mean, sd**2, truth_error=np.append(error, 2 * sd * error), table=table)


def load_case(name: str, folder: Path | None) -> Case:
    """For a multimodal problem, the statistics say which mode a draw is in."""
    if name not in NAMES:
        raise SystemExit(f"unknown problem {name!r}; choose from {', '.join(NAMES)}")
    if name in POSTERIORS:
        if folder is None:
            raise SystemExit(f"{name} needs --posteriors, a folder with {name}.csv and truth.json")
        return _posterior(name, folder)
    log_prob = PROBLEMS[name].log_prob
    if isinstance(log_prob, Mixture):
        means, sds = log_prob.means, log_prob.sds

        def nearest(x: np.ndarray) -> np.ndarray:
            distances = np.linalg.norm(x[..., None, :] - means, axis=-1) / sds
            return distances == distances.min(-1, keepdims=True)

        return Case(name, log_prob, 2, nearest, log_prob.weights)
    if name == "banana":
        return _moments(name, log_prob, np.zeros(2), [100, 1 + 2 * 3**2])
    if name == "funnel":
        # The other coordinates' variance, e^4.5, is too heavy-tailed to test. Their log |x| is not.
        def tame(x: np.ndarray) -> np.ndarray:
            return np.concatenate([x, x[..., :1] ** 2, np.log(np.abs(x[..., 1:]))], -1)

        return Case(
            name, log_prob, 10, tame, np.array([0] * 10 + [9] + [-(np.euler_gamma + np.log(2)) / 2] * 9)
        )

    # The rings, by quadrature over the radius.
    radii = np.arange(0.0005, 8, 0.001)
    mass = radii * np.exp(log_prob(np.column_stack([radii, 0 * radii])))
    mass /= mass.sum()
    if name == "ring":
        return _moments(name, log_prob, np.zeros(2), [mass @ radii**2 / 2] * 2)

    def which_ring(radius: np.ndarray) -> np.ndarray:
        return np.clip(np.round(radius), 1, 5)[..., None] == np.arange(1, 6)

    weights = mass @ which_ring(radii)
    return Case(name, log_prob, 2, lambda x: which_ring(np.linalg.norm(x, axis=-1)), weights)
