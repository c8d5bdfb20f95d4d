"""The one loop, `clamp`, and a loaded chain under TensorFlow Probability."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from toy_kernels import KEPT, autoregress, autoregression

import tfmcgan
from tfmcgan import clamp, noise, run_chain
from tfmcgan.chain import Info
from tfmcgan.errors import UserError

ROWS = 20_000
ERROR = 4 / np.sqrt(ROWS)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_the_law_after_each_step_is_the_closed_form(mode):
    def run(x):
        return run_chain(autoregress, x, 4, seed=1, trace=lambda x, _: x[:, 0])

    run = run if mode == "eager" else tf.function(run, jit_compile=mode == "xla")
    last, trace = run(tf.fill([ROWS, 1], 5.0))
    kept = KEPT ** np.arange(1, 5)
    np.testing.assert_allclose(np.mean(trace, 1), 5 * kept, atol=ERROR)
    np.testing.assert_allclose(np.std(trace, 1), np.sqrt(1 - kept**2), atol=ERROR)
    np.testing.assert_array_equal(trace[-1], last[:, 0])


def test_a_chain_continues_exactly():
    x = tf.zeros([4, 2])
    halfway = run_chain(autoregress, x, 2, seed=7)
    whole = run_chain(autoregress, x, 5, seed=7)
    np.testing.assert_array_equal(run_chain(autoregress, halfway, 3, seed=7, first_step=2), whole)
    np.testing.assert_array_equal(run_chain(autoregress, whole, 0, seed=7), whole)


@pytest.mark.parametrize("xla", [False, True])
def test_gradients_flow_through_every_step(xla):
    @tf.function(jit_compile=xla)
    def gradient(x):
        return tf.gradients(run_chain(autoregress, x, 3, seed=0), x)[0]

    np.testing.assert_allclose(gradient(tf.ones([2, 1])), KEPT**3, rtol=1e-6)


def test_too_few_seeds_are_not_spread_over_the_rows():
    with pytest.raises(UserError, match="one for each row"):
        run_chain(autoregress, tf.zeros([4, 2]), 1, seed=[7])


def test_clamping_a_gibbs_sweep_gives_the_conditional_law():
    def sweep(x, seed):
        fresh = np.sqrt(1 - 0.8**2) * noise.normal(seed, [2])
        second = 0.8 * x[:, 0] + fresh[:, 0]
        return tf.stack([0.8 * second + fresh[:, 1], second], 1), Info()

    x = run_chain(clamp(sweep, [2.0, np.nan], [1, 0]), tf.zeros([ROWS, 2]), 3, seed=0).numpy()
    assert (x[:, 0] == 2).all()
    assert (x[:, 1].mean(), x[:, 1].std()) == pytest.approx((1.6, 0.6), abs=0.6 * ERROR)


def test_tfp_runs_an_exported_chain(tmp_path):
    kernel = tfmcgan.as_tfp_kernel(tfmcgan.load(tfmcgan.export(autoregression(), tmp_path)))

    @tf.function(autograph=False)
    def run(x):
        return tfp.mcmc.sample_chain(2, x, kernel=kernel, num_burnin_steps=25, trace_fn=None, seed=(1, 2))

    first, second = run(tf.fill([ROWS, 3], 5.0)).numpy()[..., 0]
    assert (first.mean(), first.std(), (first * second).mean()) == pytest.approx(
        (0, 1, KEPT), abs=1.2 * ERROR
    )
