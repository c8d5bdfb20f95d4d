"""The auxiliary bound, for every transition, against a skewed density whose integral is known."""

import math

import numpy as np
import pytest
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info
from tfmcgan.vi.bound import Transition, mcvi_bound
from tfmcgan.vi.derivatives import recomputed
from tfmcgan.vi.gaussian import Gaussian, standard_log_prob
from tfmcgan.vi.gibbs import GibbsTransition, OverRelaxation
from tfmcgan.vi.transitions import HamiltonianTransition, MetropolisTransition

# sigmoid(a) + sigmoid(−a) = 1, so the skewing factor halves the Gaussian's integral.
LOG_Z = math.log(math.pi)
START = Gaussian(*(tf.constant(part, tf.float64) for part in ([0.3, -0.1], [0.1, 0.15], [[1, 0.2], [0, 1]])))


def skewed(z):
    return -tf.reduce_sum(z**2, -1) / 2 + tf.math.log_sigmoid(2 * z[:, 0] - z[:, 1])


class Shrink(Transition):
    """A user's own move, z′ = 0.9 z + 0.3 ε, with the reverse model z = z′ + 0.3 ε."""

    def move(self, particle, seed, at, context):
        z, draw = particle.point.z, noise.normal(seed, [2], self.dtype)
        moved = 0.9 * z + 0.3 * draw
        term = standard_log_prob((z - moved) / 0.3) - standard_log_prob(draw)
        return particle._replace(point=at(moved)), Info(log_auxiliary=term)


class ForgetsItsReverseModel(HamiltonianTransition):
    def move(self, particle, seed, at, context):
        moved, info = super().move(particle, seed, at, context)
        return moved, Info(log_auxiliary=0 * info.log_auxiliary)


class ForgetsTheAcceptOdds(MetropolisTransition):
    def move(self, particle, seed, at, context):
        fork = super().move(particle, seed, at, context)
        moved, info = fork.accepted
        return fork._replace(
            accepted=(moved, Info(log_auxiliary=info.log_auxiliary + tf.math.log(fork.probability)))
        )


CHAINS = {
    "none": list,
    "gibbs": lambda: [GibbsTransition(2)],
    "overrelaxation": lambda: [OverRelaxation(2, initial_alpha=-0.5)],
    "hamiltonian": lambda: [HamiltonianTransition(2, 3, hidden=4)],
    "linear": lambda: [HamiltonianTransition(1, 3, hidden=0)],
    "annealed": lambda: [HamiltonianTransition(3, 1, hidden=4, anneal=True)],
    "refreshed": lambda: [HamiltonianTransition(3, 1, hidden=4, anneal=True, partial_refresh=True)],
    "metropolis": lambda: [MetropolisTransition(2, hidden=4, step_size=0.8) for _ in range(2)],
    "own": lambda: [Shrink()],
    "mixed": lambda: [
        HamiltonianTransition(1, 1, hidden=0, partial_refresh=True),
        MetropolisTransition(1, hidden=0, step_size=0.8),
        Shrink(),
        HamiltonianTransition(1, 1, hidden=0, partial_refresh=True),
    ],
}


def disturbed(transitions):
    """Most weights start at zero, where they would hide a missing term."""
    random = np.random.default_rng(0)
    for transition in transitions:
        transition.build((None, 2))
        for weight in transition.weights:
            weight.assign_add(random.normal(0, 0.04, weight.shape))
    return transitions


def estimate(transitions, rows=100_000, log_prob=skewed):
    return mcvi_bound(log_prob, START, transitions, noise.row_seeds(1, rows))


def errors_above(values, truth):
    return (np.mean(values) - truth) / (np.std(values) / math.sqrt(len(values)))


def check_against_the_evidence(result):
    weights = np.exp(result.log_weight - LOG_Z)
    assert abs(errors_above(weights, 1)) < 4, "biased"
    assert errors_above(result.bound, LOG_Z) < 4, "not a bound"
    assert np.std(weights) / math.sqrt(len(weights)) < 0.01, "too noisy to tell"


@pytest.mark.parametrize("name", CHAINS)
def test_the_bound_stays_below_the_evidence_and_its_exponential_is_unbiased(name):
    check_against_the_evidence(estimate(disturbed(CHAINS[name]())))


@pytest.mark.parametrize("wrong", [ForgetsItsReverseModel(1, 4), ForgetsTheAcceptOdds(2, step_size=0.8)])
def test_a_wrong_reverse_term_fails_that_check(wrong):
    with pytest.raises(AssertionError, match="biased"):
        check_against_the_evidence(estimate(disturbed([wrong])))


def test_averaging_over_the_accept_step_keeps_the_mean_and_lowers_the_variance():
    result = estimate(disturbed(CHAINS["metropolis"]()))
    assert abs(errors_above(result.bound - result.log_weight, 0)) < 4
    assert np.var(result.bound) < np.var(result.log_weight)


@pytest.mark.parametrize("name", ["overrelaxation", "refreshed", "metropolis"])
def test_the_gradient_matches_finite_differences(name):
    transitions = disturbed(CHAINS[name]())
    weights = [weight for transition in transitions for weight in transition.weights]
    with tf.GradientTape() as tape:
        bound = tf.reduce_mean(estimate(transitions, 16, recomputed(skewed)).bound)
    random = np.random.default_rng(1)
    direction = [random.normal(size=weight.shape) for weight in weights]
    slope = sum(np.sum(a * b) for a, b in zip(tape.gradient(bound, weights), direction, strict=True))

    def after_moving(distance):
        for weight, part in zip(weights, direction, strict=True):
            weight.assign_add(distance * part)
        return np.mean(estimate(transitions, 16).bound)

    assert slope == pytest.approx((after_moving(1e-7) - after_moving(-2e-7)) / 2e-7, rel=1e-5)


def test_a_density_whose_data_are_tensors_and_variables_is_differentiated_in_a_graph():
    small, large = tf.constant([2.0, -1.0], tf.float64), tf.ones([2, 500], tf.float64)
    variable = tf.Variable(2.0, dtype=tf.float64)

    def with_data(z):
        return -tf.reduce_mean(z**2 @ large, -1) / variable + tf.math.log_sigmoid(
            tf.reduce_sum(small * z, -1)
        )

    transitions = disturbed([HamiltonianTransition(2, 1, hidden=0)])

    def gradient(log_prob):
        with tf.GradientTape() as tape:
            bound = estimate(transitions, 4, log_prob).bound
        return tape.gradient(bound, transitions[0].log_mass)

    in_graph = tf.function(lambda: gradient(recomputed(with_data)), autograph=False)
    np.testing.assert_allclose(in_graph(), gradient(skewed))


def test_a_run_that_ends_in_nan_counts_as_minus_infinity():
    result = estimate([], 1000, lambda z: skewed(z) + tf.math.log(z[:, 0]))
    outside = result.z[:, 0].numpy() < 0
    assert 100 < outside.sum() < 900
    np.testing.assert_array_equal(np.isneginf(result.bound), outside)


def test_the_accept_step_rejects_a_diverged_proposal():
    def walled(z):
        return tf.where(tf.abs(z[:, 0]) < 20, skewed(z), np.float64("nan"))

    result = estimate([MetropolisTransition(2, step_size=1e4)], 1000, walled)
    np.testing.assert_allclose(result.bound, estimate([], 1000).bound, atol=1e-9)
