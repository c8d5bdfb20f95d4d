"""What weighted draws say about a posterior, and how far to trust it. NumPy in, NumPy out."""

import dataclasses
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from tfmcgan.lazy import arviz

RELIABLE_K = 0.7
"""Above this Pareto k̂, importance sampling cannot be trusted (Vehtari et al. 2024)."""


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean along the first axis. Infinite where a value is."""
    if len(values) < 2:
        return np.full(values.shape[1:], np.inf)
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
    labels: tuple[str, ...]
    mean: np.ndarray
    mean_se: np.ndarray
    sd: np.ndarray
    draws: np.ndarray = dataclasses.field(repr=False)
    weights: np.ndarray = dataclasses.field(repr=False)

    @property
    def problem(self) -> str | None:
        """Why some of the figures cannot be trusted, or None."""
        if self.diverged:
            return (
                f"{self.diverged:,} of {len(self.draws):,} runs ended where the density is not finite, so the"
                " bound is −∞. Give a constrained parameter a bijector, or transform it"
            )
        if not self.weighted:
            return (
                f"Pareto k̂ is {self.pareto_k:.2f}, above {RELIABLE_K}. The bound holds, but the log evidence"
                " may be too low, and the draws, which are not reweighted, too narrow. Try more steps"
            )
        return None

    def table(self) -> str:
        """The figures as text."""
        width = max(map(len, self.labels))
        rows = zip(self.labels, self.mean, self.mean_se, self.sd, strict=True)
        lines = [
            f"bound         {self.bound:.4f} ± {self.bound_se:.4f}",
            f"log evidence  {self.log_evidence:.4f} ± {self.log_evidence_se:.4f}",
            f"Pareto k̂      {self.pareto_k:.2f}, with {self.effective_draws:,.0f} effective draws"
            f" of {len(self.draws):,}",
            f"\n{'':{width}} {'mean':>13} {'± se':>9} {'sd':>11}",
            *(f"{label:{width}} {mean:13.7g} {error:9.2g} {sd:11.4g}" for label, mean, error, sd in rows),
        ]
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        """The figures as plain values. JSON has no infinity, so one that is not finite is None."""

        def plain(value: Any) -> Any:
            if isinstance(value, np.ndarray | tuple):
                return [plain(part) for part in value]
            return None if isinstance(value, float) and not math.isfinite(value) else value

        shown = [field.name for field in dataclasses.fields(self) if field.repr]
        return {"runs": len(self.draws)} | {name: plain(getattr(self, name)) for name in shown}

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
        return float(arviz().psislw(log_weights.copy())[1])


def summarise(draws: np.ndarray, log_weights: np.ndarray, labels: Sequence[str]) -> Summary:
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
        labels=tuple(labels),
        mean=mean,
        mean_se=np.sqrt(used**2 @ squared),
        sd=np.sqrt(used @ squared),
        draws=draws,
        weights=used,
    )
