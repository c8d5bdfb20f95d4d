"""What weighted draws say about a posterior, and how far to trust it. NumPy in, NumPy out."""

import dataclasses
import math
import warnings

import numpy as np
from scipy.special import logsumexp, softmax

RELIABLE_K = 0.7
"""Above this Pareto k̂, importance sampling cannot be trusted (Vehtari et al. 2024)."""


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean along the first axis. Infinite where a value is."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.nan_to_num(np.std(values, 0, ddof=1) / math.sqrt(len(values)), nan=np.inf, posinf=np.inf)


@dataclasses.dataclass(frozen=True)
class Summary:
    """Figures from independent runs of a fitted chain. Each `_se` is a Monte Carlo standard error."""

    bound: float
    bound_se: float
    log_evidence: float
    log_evidence_se: float
    pareto_k: float
    effective_draws: float
    diverged: int
    """Runs that ended where the density is not finite. Even one makes the bound −∞."""
    weighted: bool
    """Whether `mean`, `sd` and `resample` use the importance weights. They do if `pareto_k` allows."""
    mean: np.ndarray
    mean_se: np.ndarray
    sd: np.ndarray
    draws: np.ndarray = dataclasses.field(repr=False)
    weights: np.ndarray = dataclasses.field(repr=False)

    def resample(self, n: int, seed: int = 0) -> np.ndarray:
        """`n` draws of equal weight. Systematic resampling repeats a draw only if its weight is above 1/n."""
        random = np.random.default_rng(seed)
        cumulative = np.cumsum(self.weights)
        rows = np.searchsorted(cumulative / cumulative[-1], (np.arange(n) + random.random()) / n)
        return self.draws[random.permutation(rows)]


def _pareto_k(log_weights: np.ndarray) -> float:
    # Weights this even have no tail to fit, and ArviZ would be fitting rounding error.
    if log_weights.max() - np.median(log_weights) < 1e-6:
        return 0.0
    with warnings.catch_warnings(action="ignore"):
        import arviz

        return float(arviz.psislw(log_weights.copy())[1])


def summarise(draws: np.ndarray, log_weights: np.ndarray) -> Summary:
    """Summarise draws of shape [n, columns], given the bound's estimate for each."""
    n, diverged = len(draws), int(np.sum(~np.isfinite(log_weights)))
    weights = softmax(log_weights) if diverged < n else np.full(n, np.nan)
    pareto_k = _pareto_k(log_weights) if diverged < n / 2 else math.inf
    weighted = pareto_k <= RELIABLE_K
    used = weights if weighted else np.full(n, 1 / n)
    # Only a weight of exactly zero cancels a draw that is not finite.
    values = np.where(used[:, None] > 0, draws, 0)
    mean = used @ values
    squared = (values - mean) ** 2
    return Summary(
        bound=float(np.mean(log_weights)),
        bound_se=float(standard_error(log_weights)),
        log_evidence=float(logsumexp(log_weights) - math.log(n)),
        log_evidence_se=float(standard_error(n * weights)),  # The delta method.
        pareto_k=pareto_k,
        effective_draws=float(1 / np.sum(weights**2)),
        diverged=diverged,
        weighted=weighted,
        mean=mean,
        mean_se=np.sqrt(used**2 @ squared),
        sd=np.sqrt(used @ squared),
        draws=draws,
        weights=used,
    )
