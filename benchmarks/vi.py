"""How far the bound falls short of log Z on logistic regressions, beside TFP's surrogate for equal time.

python benchmarks/vi.py FOLDER [--covariance diagonal] [--names sonar]

FOLDER holds NAME.csv, with the label last, and truth.json, with each NAME's `log_evidence`.
Times include tracing and compiling. TFP's first call is left out of its time, in its favour.
"""

import argparse
import json
import math
import time
from pathlib import Path
from typing import Any

import numpy as np
from mcmc_problems import logistic_regression

from tfmcgan.cli.startup import start_tensorflow

RUNS = 20_000


def ours(log_prob: Any, dim: int, covariance: str) -> tuple[np.ndarray, float]:
    """The bound's estimates, and the seconds that fitting took."""
    from tfmcgan.vi.posterior import MCVI

    began = time.perf_counter()
    model = MCVI.for_target(log_prob, dim, covariance=covariance)
    model.fit(verbose=0)
    seconds = time.perf_counter() - began
    return model.weighted_sample(RUNS)[1], seconds


def peer(log_prob: Any, dim: int, covariance: str, seconds: float) -> np.ndarray:
    """TFP's Gaussian under XLA. Its learning rate falls along a cosine, so that it converges too."""
    import tensorflow as tf
    import tensorflow_probability as tfp
    import tf_keras

    loc = tf.Variable(np.zeros(dim))
    if covariance == "full":
        scale = tfp.util.TransformedVariable(0.1 * np.eye(dim), tfp.bijectors.FillScaleTriL(diag_shift=None))
        surrogate = tfp.distributions.MultivariateNormalTriL(loc, scale)
    else:
        scale = tfp.util.TransformedVariable(np.full(dim, 0.1), tfp.bijectors.Softplus())
        surrogate = tfp.distributions.MultivariateNormalDiag(loc, scale)
    optimizer = tf_keras.optimizers.Adam(0.01)
    optimizer.build(surrogate.trainable_variables)

    @tf.function(jit_compile=True, autograph=False)
    def advance(seed: tf.Tensor) -> tf.Tensor:
        return tfp.vi.fit_surrogate_posterior(log_prob, surrogate, optimizer, 200, sample_size=32, seed=seed)

    advance(tf.constant([0, 0]))
    began, calls = time.perf_counter(), 0
    while (spent := (time.perf_counter() - began) / seconds) < 1:
        calls += 1
        optimizer.learning_rate = 0.005 * (1 + math.cos(math.pi * spent))
        advance(tf.constant([0, calls])).numpy()
    draws = surrogate.sample(RUNS, seed=(1, 0))
    return (log_prob(draws) - surrogate.log_prob(draws)).numpy()


def shown(values: np.ndarray) -> str:
    return f"{values.mean():.3f} ± {values.std() / math.sqrt(len(values)):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", nargs="+", default=["german", "heart", "ionosphere", "sonar"])
    parser.add_argument("--covariance", choices=["full", "diagonal"], default="full")
    parser.add_argument("--peer", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    truth = json.loads((options.folder / "truth.json").read_text())
    start_tensorflow()
    print("| data | D | log Z | bound | gap | seconds | TFP's gap | gap ÷ TFP's |\n" + "|---" * 8 + "|")
    for name in options.names:
        table = np.loadtxt(options.folder / f"{name}.csv", delimiter=",", skiprows=1)
        problem = (logistic_regression(table[:, :-1], table[:, -1]), table.shape[1], options.covariance)
        log_z = truth[name]["log_evidence"]
        bounds, seconds = ours(*problem)
        row = f"| {name} | {table.shape[1]} | {log_z:.2f} | {bounds.mean():.2f} | {shown(log_z - bounds)} |"
        rest = "| |"
        if options.peer:
            gaps = log_z - peer(*problem, seconds)
            rest = f"{shown(gaps)} | {(log_z - bounds.mean()) / gaps.mean():.2f} |"
        print(f"{row} {seconds:.0f} | {rest}", flush=True)


if __name__ == "__main__":
    main()
