"""The accept rule and the TFP adapter, on a hand-written proposal."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from scipy import stats

from tfmcgan import as_tfp_kernel, metropolis, noise, run_chain
from tfmcgan.chain import Info
from tfmcgan.errors import UserError
from tfmcgan.kernels import Evaluated

CHAINS = 4000
GAMMA = stats.gamma(3)


def gamma_log_prob(x):
    return 2 * tf.math.log(x[:, 0]) - x[:, 0]


def multiply(x, seed):
    log_factor = noise.normal(seed, [1], x.dtype)
    return x * tf.exp(log_factor), Info(log_hastings=log_factor[:, 0])


def walk(x, seed):
    return x + noise.normal(seed, [1], x.dtype), Info(log_hastings=tf.zeros_like(x[:, 0]))


def ones():
    return tf.ones([CHAINS, 1], tf.float64)


@pytest.mark.parametrize("propose", [multiply, walk])
def test_chains_converge_to_a_skewed_target(propose):
    x = run_chain(metropolis(propose, gamma_log_prob), ones(), 120, seed=0)
    assert stats.kstest(x[:, 0], GAMMA.cdf).pvalue > 1e-4


def test_a_carried_density_gives_the_same_chain_for_half_the_evaluations():
    calls = []

    def counted(x):
        calls.append(x)
        return gamma_log_prob(x)

    carried = run_chain(metropolis(multiply, counted), Evaluated(ones(), gamma_log_prob(ones())), 5, seed=0)
    assert len(calls) == 5
    np.testing.assert_array_equal(
        carried.state, run_chain(metropolis(multiply, gamma_log_prob), ones(), 5, 0)
    )


@pytest.mark.parametrize("outside", [-np.inf, np.nan, np.inf])
def test_a_density_that_is_not_finite_is_a_rejection(outside):
    def flat(x):
        return tf.where(tf.abs(x[:, 0]) < 1.5, tf.zeros_like(x[:, 0]), outside)

    x = run_chain(metropolis(walk, flat), ones(), 30, seed=0)
    assert stats.kstest(x[:, 0], stats.uniform(-1.5, 3).cdf).pvalue > 1e-4


def test_a_proposal_that_is_not_finite_is_a_rejection():
    def diverge(x, seed):
        return x * np.nan, Info(log_hastings=tf.zeros(CHAINS))

    x = run_chain(metropolis(diverge, lambda x: tf.zeros(CHAINS)), ones(), 1, seed=0)
    np.testing.assert_array_equal(x, 1)


def test_a_chain_leaves_a_start_where_the_density_is_undefined():
    assert np.all(run_chain(metropolis(walk, gamma_log_prob), -0.1 * ones(), 40, seed=0) > 0)


def test_a_proposal_without_its_hastings_term_is_refused():
    with pytest.raises(UserError, match="log_hastings"):
        run_chain(metropolis(lambda x, seed: (x, Info()), gamma_log_prob), ones(), 1, seed=0)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_tfp_runs_an_exact_kernel(mode):
    kernel = as_tfp_kernel(SimpleNamespace(kernel=metropolis(multiply, gamma_log_prob)))
    assert kernel.is_calibrated

    def sample():
        return tfp.mcmc.sample_chain(
            2, ones(), kernel=kernel, num_burnin_steps=30, trace_fn=lambda _, info: info.accepted, seed=(1, 2)
        )

    if mode != "eager":
        sample = tf.function(sample, jit_compile=mode == "xla", autograph=False)
    x, accepted = sample()
    assert stats.kstest(x[-1, :, 0], GAMMA.cdf).pvalue > 1e-4
    np.testing.assert_array_equal(accepted[1], x[1, :, 0] != x[0, :, 0])
    np.testing.assert_array_equal(sample()[0], x)


def test_tfp_is_told_when_a_kernel_has_no_accept_step():
    kernel = as_tfp_kernel(lambda x, seed: (x + 1, Info()))
    with pytest.warns(UserWarning, match="not calibrated"):
        x = tfp.mcmc.sample_chain(3, tf.zeros([1, 2, 2]), kernel=kernel, trace_fn=None)
    np.testing.assert_array_equal(x[:, 0, 0, 0], [1, 2, 3])
