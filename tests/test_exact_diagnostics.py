"""The verdict on draws, and the Gaussians fitted to them."""

import numpy as np
import pytest
from scipy import signal

from tfmcgan.exact.diagnostics import arviz, diagnose
from tfmcgan.exact.draws import Draws
from tfmcgan.exact.gaussian import match_gradients, match_moments


def autoregressive(correlation, chains=8, draws=4000):
    innovations = np.random.default_rng(0).normal(size=(chains, draws))
    return signal.lfilter([1], [1, -correlation], innovations)


def as_draws(values):
    return Draws(values[..., None], np.ones(values.shape, bool), ("a",))


def test_effective_sample_size_matches_the_closed_form():
    draws = as_draws(autoregressive(0.5))
    assert draws.summary["a"].ess == pytest.approx(32_000 * (1 - 0.5) / (1 + 0.5), rel=0.1)
    assert draws.problem is None


def test_the_measures_are_arviz_own_even_with_ties():
    values = np.exp(autoregressive(0.8, 4, 501)).round(1)
    (column,) = diagnose(values[..., None])
    assert column.ess == pytest.approx(arviz().ess(values, method="bulk"))
    assert column.r_hat == pytest.approx(arviz().rhat(values))


@pytest.mark.parametrize("chains", [1, 8])
@pytest.mark.parametrize("since", [0, 1, 1500])
def test_a_frozen_chain_has_no_effective_samples(chains, since):
    values = autoregressive(0, chains)
    values[0, since:] = 0.1
    draws = as_draws(values)
    assert draws.summary["a"].ess == 0
    assert "frozen" in draws.problem


@pytest.mark.parametrize(("shift", "scale"), [(1, 1), (0, 0.2)])
def test_chains_that_disagree_have_not_mixed(shift, scale):
    values = autoregressive(0)
    values[0] = shift + scale * values[0]
    assert "R-hat of a" in as_draws(values).problem


def test_too_few_effective_samples_are_a_problem():
    assert "effective sample size" in as_draws(autoregressive(0, 1, 200)).problem


def test_a_value_that_is_constant_by_construction_is_not_judged():
    values = np.stack([autoregressive(0), np.zeros((8, 4000))], -1)
    draws = Draws(values, np.ones((8, 4000), bool), ("a", "b"), structural=np.array([False, True]))
    assert list(draws.summary) == ["a"]
    assert draws.problem is None


def test_gradients_give_a_gaussian_exactly_from_points_that_are_not_its_draws():
    scales = np.array([1e-4, 1e3])
    mean, covariance = np.array([5.0, -2.0]), np.array([[1, 0.9], [0.9, 1]]) * np.outer(scales, scales)
    x = mean + scales * np.random.default_rng(0).uniform(0, 5, (50, 2))
    fitted = match_gradients(x, (mean - x) @ np.linalg.inv(covariance))
    np.testing.assert_allclose(fitted.factor.T @ fitted.factor, covariance, rtol=0.02)
    np.testing.assert_allclose((fitted.mean - mean) / scales, 0, atol=0.05)


def test_moments_whiten():
    x = 7 + np.random.default_rng(0).normal(size=(100, 2)) @ np.array([[1e-3, 5], [0, 2]])
    fitted = match_moments(x)
    np.testing.assert_allclose(np.cov(fitted.whiten(x).T, ddof=0), np.eye(2), atol=1e-6)
    np.testing.assert_allclose(fitted.colour(fitted.whiten(x)), x)
