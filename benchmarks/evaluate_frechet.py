"""Our Fréchet distance beside the usual formula with `scipy.linalg.sqrtm`, against a known answer."""

import timeit
import warnings
from functools import partial

import numpy as np
from scipy import linalg

from tfmcgan.metrics import frechet_distance


def with_sqrtm(a: np.ndarray, b: np.ndarray) -> float:
    first, second = np.cov(a.T), np.cov(b.T)
    root = linalg.sqrtm(first @ second).real
    return float(np.square(a.mean(axis=0) - b.mean(axis=0)).sum() + np.trace(first + second - 2 * root))


def main() -> None:
    warnings.simplefilter("ignore", linalg.LinAlgWarning)
    print("| samples × features | ours, ms | `sqrtm`, ms | our relative error | that of `sqrtm` |")
    print("|---|---|---|---|---|")
    for shape in [(2000, 128), (100, 128), (2000, 512), (100, 512)]:
        a = np.random.default_rng(0).normal(size=shape)
        a -= a.mean(axis=0)
        # Scaling centred features by c gives the distance (c − 1)² tr Σ.
        b, truth = 1.1 * a, 0.01 * a.var(axis=0, ddof=1).sum()
        calls = [partial(method, a, b) for method in (frechet_distance, with_sqrtm)]
        times = [f"{1000 * min(timeit.repeat(call, number=1, repeat=5)):.1f}" for call in calls]
        errors = [f"{abs(call() / truth - 1):.0e}" for call in calls]
        print(f"| {shape[0]:,} × {shape[1]} | {' | '.join(times + errors)} |")


if __name__ == "__main__":
    main()
