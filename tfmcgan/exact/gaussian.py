"""Gaussians fitted to samples: the sampler's sense of place and scale."""

from typing import Any, NamedTuple

import numpy as np


class Gaussian(NamedTuple):
    """The law of `mean + ε @ factor` for standard normal rows ε. The fields are arrays or tensors."""

    mean: Any
    factor: Any
    inverse_factor: Any

    def whiten(self, x: Any) -> Any:
        return (x - self.mean) @ self.inverse_factor

    def colour(self, white: Any) -> Any:
        return self.mean + white @ self.factor


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-14 * values.max()) ** exponent @ vectors.T


def _gaussian(mean: np.ndarray, scales: np.ndarray, covariance: np.ndarray) -> Gaussian:
    # The symmetric root leaves each whitened coordinate as close as it can be to the user's own.
    return Gaussian(mean, _power(covariance, 0.5) * scales, _power(covariance, -0.5) / scales[:, None])


def _scatter(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(0)
    # The ridge covers the directions that too few rows leave out.
    ridge = 1e-10 if len(rows) > 2 * rows.shape[1] else 1e-2
    scatter = centred.T @ centred / len(rows)
    return scatter + ridge * np.diag(np.diag(scatter) + 1e-10)


def _sds(x: np.ndarray) -> np.ndarray:
    return np.maximum(x.std(0), 1e-14 * np.abs(x[0]) + 1e-100)


def match_moments(x: np.ndarray) -> Gaussian:
    """The Gaussian with the mean and covariance of the rows of `x`."""
    sds = _sds(x)
    return _gaussian(x.mean(0), sds, _scatter(x / sds))


def match_gradients(x: np.ndarray, gradients: np.ndarray) -> Gaussian:
    """The Gaussian whose covariance Σ solves Σ Cov(∇ log p) Σ = Cov(x).

    Its mean is E x + Σ E ∇ log p. For a Gaussian target both are exact, wherever the rows of `x` lie.
    """
    sds = _sds(x)
    scatter = _scatter(x / sds)
    root = _power(scatter, 0.5)
    # Where the density is flat, the added term holds Σ to a hundred times the samples' covariance.
    curvature = root @ _scatter(gradients * sds) @ root + 1e-4 * scatter @ scatter
    covariance = root @ _power(curvature, -0.5) @ root
    return _gaussian(x.mean(0) + (gradients.mean(0) * sds) @ covariance * sds, sds, covariance)
