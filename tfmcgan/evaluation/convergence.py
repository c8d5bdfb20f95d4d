"""Distance against time: whether chains reach the data, meet each other, and stay."""

from typing import Any

import numpy as np

from tfmcgan.evaluation.walk import JUDGED_STEP, Stage
from tfmcgan.evaluation.yardstick import Yardstick
from tfmcgan.metrics import frechet_distance

_SHUFFLES = 8


def _pooled(features: np.ndarray, count: int) -> np.ndarray:
    return features.reshape(-1, features.shape[-1])[-count:]


def _independent_samples(stage: Stage, count: int, autocorrelation: np.ndarray) -> int:
    """How many independent samples a stage is worth, given that looks at one chain are correlated."""
    looks, chains = stage.from_noise.shape[:2]
    lag = min(round(stage.spacing), len(autocorrelation) - 1)
    # Below 0.05 the estimate is mostly noise. Past the lags measured, the decay is taken as geometric.
    rho = min(autocorrelation[lag], 1) ** (stage.spacing / lag) if autocorrelation[lag] > 0.05 else 0.0
    apart = np.arange(1, looks)
    inflation = 1 + 2 * np.sum((1 - apart / looks) * rho**apart)
    return max(2, round(min(count, looks * chains) / inflation))


def _chance_distance(stage: Stage, count: int, rng: np.random.Generator) -> float:
    """The most that two groups of these chains differ when they are dealt at random: a permutation test."""
    both = np.concatenate([stage.from_noise, stage.from_data], axis=1)
    dealt = (np.split(rng.permutation(both, axis=1), 2, axis=1) for _ in range(_SHUFFLES))
    distances = [frechet_distance(_pooled(a, count), _pooled(b, count)) for a, b in dealt]
    return float(np.mean(distances) + max(4 * np.std(distances, ddof=1), np.mean(distances) / 4))


def curve(
    stages: list[Stage], yardstick: Yardstick, count: int, autocorrelation: np.ndarray
) -> dict[str, list]:
    """Each stage's distances, as columns."""
    rng = np.random.default_rng(0)
    rows = []
    for stage in stages:
        from_noise, from_data = _pooled(stage.from_noise, count), _pooled(stage.from_data, count)
        samples = _independent_samples(stage, count, autocorrelation)
        rows.append(
            {
                "step": stage.step,
                "chains": stage.from_noise.shape[1],
                "samples": samples,
                "from_noise": yardstick.distance(from_noise),
                "from_data": yardstick.distance(from_data),
                "floor": yardstick.floor(samples),
                "between": frechet_distance(from_noise, from_data),
                # The addend covers rounding, where all chains are in one state.
                "chance": _chance_distance(stage, count, rng) + 1e-6 * yardstick.spread,
            }
        )
    return {name: [row[name] for row in rows] for name in rows[0]}


def convergence(points: dict[str, list], spread: float) -> dict[str, Any]:
    """The step at which the two kinds of chain become alike, and how far they stray from the data later."""
    steps, floor = np.array(points["step"]), np.array(points["floor"])
    alike = np.less_equal(points["between"], points["chance"])
    # Twice running, so that one lucky draw does not count.
    met = steps[alike & np.append(alike[1:], True)]

    judged = points["step"].index(JUDGED_STEP)
    settled = max(points["from_noise"][judged] - floor[judged], 0)
    excess = np.add(points["from_noise"], points["from_data"]) / 2 - floor
    late = steps > JUDGED_STEP
    # The floor stands in for the sampling error, which grows with it.
    drifted = steps[late & (excess > 1.5 * settled + floor + 0.02 * spread)]
    ratio = (excess[late].max() + floor[judged]) / (settled + floor[judged]) if late.any() else None
    return {
        "step": int(met[0]) if met.size else None,
        "drift_ratio": None if ratio is None else max(float(ratio), 0.0),
        "drift_step": int(drifted[0]) if drifted.size else None,
    }
