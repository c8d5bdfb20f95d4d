"""What weighted draws are said to show, against closed forms."""

import json
import math

import numpy as np
import pytest

from tfmcgan.vi.summary import summarise

N = 20_000


def proposal(sd, seed=0):
    """Draws of N(0, sd²), weighted for e³ N(0.5, 1)."""
    x = np.random.default_rng(seed).normal(0, sd, (N, 1))
    return x, (3 - (x - 0.5) ** 2 / 2 + (x / sd) ** 2 / 2 + math.log(sd))[:, 0]


def test_the_figures_and_their_errors_match_the_closed_form():
    summaries = [summarise(*proposal(1.5, seed), ["x"]) for seed in range(40)]
    divergence = (1.5**2 + 0.5**2 - 1) / 2 - math.log(1.5)
    for name, truth in {"bound": 3 - divergence, "log_evidence": 3, "mean": 0.5}.items():
        scores = [(getattr(each, name) - truth) / getattr(each, f"{name}_se") for each in summaries]
        assert abs(np.mean(scores)) < 4 / math.sqrt(40)
        assert np.std(scores) == pytest.approx(1, abs=4 / math.sqrt(80))
    assert summaries[0].problem is None
    draws = summaries[0].resample(5000)
    assert (draws.mean(), draws.std(), *summaries[0].sd) == pytest.approx(
        (0.5, 1, 1), abs=4 / math.sqrt(5000)
    )


def test_a_proposal_that_is_far_too_narrow_is_reported_and_not_reweighted():
    x, log_weights = proposal(1.0)
    summary = summarise(x, log_weights + 1.5 * x[:, 0] ** 2, ["x"])
    assert "Pareto" in summary.problem
    assert summary.mean == pytest.approx(x.mean())


@pytest.mark.parametrize("failures", [1, N])
def test_a_diverged_run_is_never_dropped(failures):
    x, log_weights = proposal(1.5)
    x[:failures], log_weights[:failures] = np.nan, -np.inf
    summary = summarise(x, log_weights, ["x"])
    assert (summary.bound, summary.diverged) == (-np.inf, failures)
    assert "not finite" in summary.problem
    assert json.loads(json.dumps(summary.as_json(), allow_nan=False))["bound"] is None
