"""Gibbs against over-relaxation on the paper's bivariate Gaussian, from a start fixed at N((−10, −10), I).

python benchmarks/vi_overrelaxation.py --sweeps 2 8 32

With a perfect reverse model the gap is KL(q_T ‖ p), which has a closed form. That is shown as the least gap.
"""

import argparse
import math

import numpy as np
import scipy.optimize

from tfmcgan.cli.startup import start_tensorflow

LOG_Z = math.log(10 * math.pi)
PRECISION = np.array([[1.01, -0.99], [-0.99, 1.01]])


def least_gap(alpha: float, sweeps: int) -> float:
    mean, covariance = np.full(2, -10.0), np.eye(2)
    for axis in np.tile(np.eye(2), (sweeps, 1)):
        variance = 1 / (axis @ PRECISION @ axis)
        update = np.eye(2) - (1 - alpha) * variance * np.outer(axis, axis @ PRECISION)
        mean = update @ mean
        covariance = update @ covariance @ update.T + (1 - alpha**2) * variance * np.diag(axis)
    ratio = PRECISION @ covariance
    return (np.trace(ratio) + mean @ PRECISION @ mean - 2 - np.linalg.slogdet(ratio)[1]) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, nargs="+", default=[2, 8, 32])
    options = parser.parse_args()
    start_tensorflow()
    from tfmcgan.targets import as_target
    from tfmcgan.vi.gibbs import GibbsTransition, OverRelaxation
    from tfmcgan.vi.posterior import MCVI

    print("| sweeps | Gibbs gap | its least | over-relaxation gap | its least | learned α | best α |")
    print("|---" * 7 + "|")
    for sweeps in options.sweeps:
        best = scipy.optimize.minimize_scalar(least_gap, bounds=(-1, 1), args=(sweeps,))
        cells, relaxed = [str(sweeps)], OverRelaxation(sweeps)
        for transition, least in [(GibbsTransition(sweeps), least_gap(0, sweeps)), (relaxed, best.fun)]:
            model = MCVI(as_target("gaussian"), [transition])
            model.start.trainable = False
            model.fit(epochs=60, verbose=0)
            summary = model.summarise()
            cells += [f"{LOG_Z - summary.bound:.3f} ± {summary.bound_se:.3f}", f"{least:.3f}"]
        print(f"| {' | '.join(cells)} | {float(relaxed.alpha):.2f} | {best.x:.2f} |", flush=True)


if __name__ == "__main__":
    main()
