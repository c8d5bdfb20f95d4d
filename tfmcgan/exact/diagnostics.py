"""Whether chains have mixed, by the rank-normalised measures of Vehtari et al. (2021). No TensorFlow."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy import special

from tfmcgan.lazy import arviz


class Column(NamedTuple):
    """What the draws say of one coordinate."""

    mean: float
    sd: float
    ess: float
    """Bulk effective sample size. Zero if any chain stood still for most of its draws."""
    r_hat: float


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """ArviZ's rank normalisation, at a fraction of its cost. Ties share their average rank."""
    _, inverse, counts = np.unique(values.ravel(), return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (values.size + 1 / 4))[inverse].reshape(values.shape)


def _diagnose_column(draws: np.ndarray) -> Column:
    draws = np.ascontiguousarray(draws)
    mean, sd = float(draws.mean()), float(draws.std(ddof=1))
    half = draws.shape[1] // 2
    # ArviZ gives the full sample size to draws that are constant, or nearly all one value.
    frozen = (draws == draws[:, half, None]).sum(1) > half
    if frozen.any() or not np.isfinite(draws).all():
        return Column(mean, sd, 0.0, np.inf)
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    bulk, folded = _normal_scores(halves), _normal_scores(np.abs(halves - np.median(halves)))
    with np.errstate(all="ignore"):
        r_hat = np.fmax(*(arviz().rhat(scores, method="identity") for scores in (bulk, folded)))
    return Column(mean, sd, float(arviz().ess(bulk, method="identity")), float(r_hat))


def diagnose(draws: np.ndarray) -> list[Column]:
    """Summarise each coordinate of draws [chains, draws, dim]."""
    arviz()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(_diagnose_column, np.moveaxis(draws, -1, 0)))
