"""How fast a chain forgets where it was."""

import math
from typing import Any

import numpy as np

from tfmcgan import metrics
from tfmcgan.evaluation.walk import JUDGED_STEP, Runner, Walk
from tfmcgan.evaluation.yardstick import Yardstick
from tfmcgan.lazy import arviz

LAGS = 50
_TRACED_CHAINS, _TRACED_STEPS = 32, 200
_COMPONENTS = 8
_SINGLE_CHAIN_STEPS = 1000
_PROBED_CHAINS = 256


def transitions(runner: Runner, yardstick: Yardstick, count: int) -> dict[str, Any] | None:
    """Figure 4: the classes before and after one step from held-out data, which repeats up to `count`."""
    if yardstick.unseen.classes is None:
        return None
    held_out = yardstick.held_out
    starts = np.arange(count) % held_out.count
    blocks = np.array_split(held_out.rows[starts], math.ceil(count / yardstick.rows_at_once))
    # A later first step gives each block fresh noise.
    after = [
        yardstick.classes(runner.run(held_out.data.take(rows), t, t + 1, 1)) for t, rows in enumerate(blocks)
    ]
    # With labels for "before", the classifier's mistakes would pass for moves.
    before = yardstick.unseen.classes[starts]
    matrix = metrics.transition_matrix(before, np.concatenate(after), len(yardstick.class_names))
    return {
        "matrix": matrix.tolist(),
        "stationary": metrics.stationary_vector(matrix).tolist(),
        "second_eigenvalue": metrics.second_eigenvalue(matrix),
        "detailed_balance_gap": metrics.detailed_balance_gap(matrix),
    }


def _effective_samples(traces: np.ndarray) -> float:
    """ArviZ's bulk effective sample size, for the slowest of the leading principal components."""
    flat = traces.reshape(-1, traces.shape[-1]).astype(np.float64)
    variances, axes = np.linalg.eigh(np.cov(flat.T))
    leading = axes[:, variances > 1e-6 * variances[-1]][:, -_COMPONENTS:]
    if not (leading.size and np.ptp(traces, axis=0).any()):
        return 0.0
    sizes = [arviz().ess((traces @ axis).T) for axis in leading.T]
    return float(np.nan_to_num(sizes).min())


def _use_of_input(runner: Runner, yardstick: Yardstick, x: np.ndarray) -> dict[str, float]:
    """Mean squared differences, where two independent examples of the data differ by 1."""

    def difference(a: np.ndarray, b: np.ndarray) -> float:
        squares = np.square(yardstick.plain(a) - yardstick.plain(b), dtype=np.float64)
        return float(squares.sum(axis=1).mean() / (2 * yardstick.variance))

    # The same noise meets two different inputs.
    moved, other = (
        runner.run(start, JUDGED_STEP, JUDGED_STEP + 1, 2) for start in (x, np.roll(x, 1, axis=0))
    )
    return {"step_size": difference(x, moved), "input_dependence": difference(moved, other)}


def mixing(runner: Runner, yardstick: Yardstick, walked: Walk) -> dict[str, Any]:
    """Follow a few settled chains step by step."""
    x, embedded = walked.settled[:_TRACED_CHAINS], []
    for step in range(JUDGED_STEP, JUDGED_STEP + _TRACED_STEPS):
        x = runner.run(x, step, step + 1, 3)
        embedded.append(yardstick.look(x).features)
    traces = np.array(embedded)
    per_step = _effective_samples(traces) / (_TRACED_STEPS * len(x))
    return {
        "autocorrelation": metrics.autocorrelation(traces)[: LAGS + 1].tolist(),
        "effective_samples_per_step": per_step,
        "effective_samples_per_second": per_step * walked.chain_steps_per_second,
        **_use_of_input(runner, yardstick, walked.settled[:_PROBED_CHAINS]),
    }


def film(runner: Runner, x: np.ndarray, steps: int) -> np.ndarray:
    """Every state of chains that start at `x`: [steps + 1, chains, ...]."""
    states = [x]
    for step in range(steps):
        states.append(runner.run(states[-1], step, step + 1, 4))
    return np.array(states)


def single_chain(runner: Runner, yardstick: Yardstick, steps: int) -> dict[str, Any] | None:
    """The class of one chain from noise at each step."""
    if not yardstick.class_names:
        return None
    classes = yardstick.classes(film(runner, runner.start(1), min(steps, _SINGLE_CHAIN_STEPS))[1:, 0])
    return {"classes": classes.tolist(), "visited": len(np.unique(classes))}
