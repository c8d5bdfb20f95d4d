"""Measures of sample quality and of mixing. NumPy in, numbers out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg

_PAIRS_AT_ONCE = 2**22


class Gaussian(NamedTuple):
    """The mean of some features, and a factor of their covariance Σ = rootᵀ root."""

    mean: np.ndarray
    root: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> "Gaussian":
        """Fit to two or more rows. There may be fewer rows than features."""
        if len(features) < 2:
            raise ValueError("a covariance needs at least two samples")
        features = np.asarray(features, np.float64).reshape(len(features), -1)
        mean = features.mean(axis=0)
        root = (features - mean) / np.sqrt(len(features) - 1)
        if root.shape[0] > root.shape[1]:
            variances, axes = linalg.eigh(root.T @ root)
            root = np.sqrt(variances.clip(0))[:, None] * axes.T
        return cls(mean, root)

    def distance(self, other: "Gaussian") -> float:
        """‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2 (Σ₁Σ₂)^½) (Dowson and Landau 1982), squared as in the FID."""
        # tr (Σ₁Σ₂)^½ is the sum of these singular values, which stay accurate when a Σ is singular.
        shared = linalg.svdvals(self.root @ other.root.T).sum()
        spread = np.square(self.root).sum() + np.square(other.root).sum() - 2 * shared
        return float(np.square(self.mean - other.mean).sum() + max(spread, 0))


def frechet_distance(features_a: np.ndarray, features_b: np.ndarray) -> float:
    """The Fréchet distance between the Gaussians that fit two sets of features, each [n, d]."""
    return Gaussian.fit(features_a).distance(Gaussian.fit(features_b))


def _squared_distances(queries: np.ndarray, references: np.ndarray) -> Iterator[np.ndarray]:
    """Blocks of rows of the [queries, references] matrix, which may be too large to hold."""
    # Centring keeps the expansion of the square accurate in float32.
    centre = references.mean(axis=0)
    queries, references = queries - centre, references - centre
    norms = np.square(references).sum(axis=1)
    rows = max(1, _PAIRS_AT_ONCE // len(references))
    for start in range(0, len(queries), rows):
        block = queries[start : start + rows]
        squares = (-2 * block) @ references.T
        squares += norms
        squares += np.square(block).sum(axis=1, keepdims=True)
        yield squares


def nearest(queries: np.ndarray, references: np.ndarray, count: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The Euclidean distances to each query's closest references, and their indices: both [n, count]."""
    blocks = _squared_distances(queries, references)
    index = np.concatenate([block.argpartition(range(count), axis=1)[:, :count].copy() for block in blocks])
    return np.stack([np.linalg.norm(queries - references[rank], axis=1) for rank in index.T], axis=1), index


def precision_recall(real: np.ndarray, fake: np.ndarray, neighbours: int = 3) -> tuple[float, float]:
    """The share of fakes among the reals, and of reals among the fakes (Kynkäänniemi et al. 2019).

    A point is among a set if it is closer to some member than that member's third neighbour is.
    """

    def share_inside(points: np.ndarray, members: np.ndarray) -> float:
        k = min(neighbours, len(members) - 1)
        radii = np.concatenate(
            [np.partition(b, k, axis=1)[:, k].copy() for b in _squared_distances(members, members)]
        )
        return float(
            np.concatenate([(b <= radii).any(axis=1) for b in _squared_distances(points, members)]).mean()
        )

    return share_inside(fake, real), share_inside(real, fake)


def class_shares(classes: np.ndarray, count: int) -> np.ndarray:
    """The share of `classes` that each of 0 … count − 1 takes."""
    return np.bincount(classes.ravel(), minlength=count) / classes.size


def total_variation(p: np.ndarray, q: np.ndarray) -> float:
    """The share of probability that must move to turn `p` into `q`."""
    return float(np.abs(p - q).sum() / 2)


def transition_matrix(before: np.ndarray, after: np.ndarray, count: int) -> np.ndarray:
    """P(class after | class before). Columns are the class before and sum to 1, as in Figure 4."""
    moves = np.zeros((count, count))
    np.add.at(moves, (after.ravel(), before.ravel()), 1)
    # A class that no chain started in must not look like a trap, so it gets the average column.
    moves[:, moves.sum(axis=0) == 0] = moves.sum(axis=1, keepdims=True)
    return moves / moves.sum(axis=0)


def stationary_vector(matrix: np.ndarray) -> np.ndarray:
    """The probabilities π with Pπ = π. Where there are many, the one closest to uniform."""
    count = len(matrix)
    equations = np.vstack([matrix - np.eye(count), np.ones(count)])
    solution = linalg.lstsq(equations, np.append(np.zeros(count), 1), cond=1e-10)[0].clip(0)
    return solution / solution.sum()


def second_eigenvalue(matrix: np.ndarray) -> float:
    """|λ₂|: the factor by which each step shrinks the memory of the starting class."""
    return float(min(np.sort(np.abs(linalg.eigvals(matrix)))[-2], 1))


def detailed_balance_gap(matrix: np.ndarray) -> float:
    """The share of the moves between classes that no move back cancels: 0 if reversible, 1 for a cycle."""
    flow = matrix * stationary_vector(matrix)
    np.fill_diagonal(flow, 0)
    return total_variation(flow, flow.T) / flow.sum() if flow.any() else 0.0


def autocorrelation(traces: np.ndarray) -> np.ndarray:
    """The autocorrelation at lags 0 … steps − 1 of `traces` [steps, chains, features], over all features.

    The mean is that of all chains, so one that stays apart from the rest keeps a high value.
    """
    steps = len(traces)
    spectrum = fft.rfft(traces - traces.mean(axis=(0, 1), dtype=np.float64), 2 * steps, axis=0)
    products = fft.irfft(np.square(np.abs(spectrum)).sum(axis=(1, 2)), 2 * steps)[:steps]
    covariance = products / np.arange(steps, 0, -1)
    return covariance / covariance[0] if covariance[0] > 0 else np.ones(steps)
