import numpy as np
import pytest
from scipy import linalg, signal
from scipy.spatial.distance import cdist

from tfmcgan import metrics


def with_moments(mean, covariance, rows, rng):
    """Rows whose sample mean and covariance are exactly these."""
    z = rng.normal(size=(rows, len(mean)))
    white = np.linalg.qr(z - z.mean(axis=0))[0] * np.sqrt(rows - 1)
    return white @ np.linalg.cholesky(covariance).T + mean


def test_frechet_distance_of_diagonal_gaussians():
    rng = np.random.default_rng(0)
    a = with_moments([0, 0], np.diag([1, 9]), 50, rng)
    b = with_moments([3, 4], np.diag([4, 1]), 70, rng)
    assert metrics.frechet_distance(a, b) == pytest.approx(25 + (1 - 2) ** 2 + (3 - 1) ** 2)


def test_frechet_distance_of_covariances_that_do_not_commute():
    rng = np.random.default_rng(1)
    first, second = (m @ m.T for m in rng.normal(size=(2, 5, 5)))
    a, b = (with_moments(np.zeros(5), covariance, 40, rng) for covariance in (first, second))
    truth = np.trace(first + second - 2 * linalg.sqrtm(first @ second).real)
    assert metrics.frechet_distance(a, b) == pytest.approx(truth)


def test_frechet_distance_with_fewer_samples_than_features():
    rng = np.random.default_rng(2)
    u, v = rng.normal(size=(2, 300))
    # The rows ±u have covariance 2uuᵀ.
    truth = 2 * (u @ u + v @ v - 2 * abs(u @ v))
    assert metrics.frechet_distance(np.array([u, -u]), np.array([v, -v])) == pytest.approx(truth)
    few = rng.normal(size=(10, 300))
    few -= few.mean(axis=0)
    assert metrics.frechet_distance(few, few) == pytest.approx(0, abs=1e-9)
    assert metrics.frechet_distance(few, 3 * few + 1) == pytest.approx(300 + 4 * few.var(0, ddof=1).sum())


def test_nearest_agrees_with_brute_force_far_from_the_origin():
    rng = np.random.default_rng(3)
    queries, references = (rng.normal(1e4, 1, (rows, 6)).astype(np.float32) for rows in (1500, 3000))
    distance, index = metrics.nearest(queries, references, 2)
    truth = cdist(queries, references)
    np.testing.assert_allclose(distance, np.sort(truth)[:, :2], atol=1e-4)
    assert (index[:, 0] == truth.argmin(axis=1)).mean() > 0.999


def test_precision_and_recall_tell_a_missing_mode_from_a_spurious_one():
    rng = np.random.default_rng(4)
    one, two = rng.uniform(size=(2, 1000, 2))
    two[::2] += 10
    assert metrics.precision_recall(two, one) == pytest.approx((1, 0.5), abs=0.05)
    assert metrics.precision_recall(one, two) == pytest.approx((0.5, 1), abs=0.05)


def test_two_state_chain_by_hand():
    before = np.array([0] * 10 + [1] * 10)
    after = np.array([0] * 9 + [1] + [0] * 3 + [1] * 7)
    matrix = metrics.transition_matrix(before, after, 2)
    np.testing.assert_allclose(matrix, [[0.9, 0.3], [0.1, 0.7]])
    np.testing.assert_allclose(metrics.stationary_vector(matrix), [0.75, 0.25])
    assert metrics.second_eigenvalue(matrix) == pytest.approx(0.6)
    assert metrics.detailed_balance_gap(matrix) == pytest.approx(0, abs=1e-12)


def test_a_biased_walk_on_a_ring_breaks_detailed_balance():
    forward = np.roll(np.eye(3), 1, axis=0)
    matrix = 0.2 * np.eye(3) + 0.6 * forward + 0.2 * forward.T
    assert metrics.detailed_balance_gap(matrix) == pytest.approx((0.6 - 0.2) / (0.6 + 0.2))
    assert metrics.second_eigenvalue(forward) == pytest.approx(1)


def test_a_class_without_a_start_is_no_trap():
    matrix = metrics.transition_matrix(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), 3)
    np.testing.assert_allclose(metrics.stationary_vector(matrix), [0.5, 0.5, 0], atol=1e-12)


def test_autocorrelation_of_an_autoregression_and_of_stuck_chains():
    rng = np.random.default_rng(5)
    traces = signal.lfilter([1], [1, -0.7], rng.normal(size=(2100, 10, 5)), axis=0)[100:] + 3
    # Bartlett's standard error is below √((1 + ρ²) / (1 − ρ²) / n) = 0.0055.
    np.testing.assert_allclose(metrics.autocorrelation(traces)[:6], 0.7 ** np.arange(6), atol=4 * 0.0055)
    np.testing.assert_allclose(metrics.autocorrelation(np.tile(traces[0], (50, 1, 1))), 1)
