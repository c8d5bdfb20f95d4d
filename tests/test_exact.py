"""The learned sampler leaves its target invariant, and works with TFP, weights files and export."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
import toy_kernels
from scipy import special, stats

import tfmcgan
from tfmcgan import noise
from tfmcgan.errors import UserError
from tfmcgan.exact import hamiltonian, skew, transition
from tfmcgan.exact.coupling import Couplings
from tfmcgan.exact.gaussian import match_moments
from tfmcgan.exact.transition import Moves
from tfmcgan.kernels import Evaluated
from tfmcgan.leapfrog import locate

CHAINS = 20_000
# Two skewed modes, of unequal weights and widths, too far apart for local moves.
WEIGHTS, CENTRES, SCALES = np.array([0.75, 0.25]), np.array([-6.0, 6.0]), np.array([1.0, 0.4])


def skewed(x):
    """x₁ is a mixture of two log-gamma laws, and x₂ ~ N(x₁² / 10, 1)."""
    u = (x[:, :1] - CENTRES) / SCALES
    first = tf.reduce_logsumexp(np.log(WEIGHTS / SCALES) + 2 * u - tf.exp(tf.minimum(u, 50)), 1)
    return first - (x[:, 1] - x[:, 0] ** 2 / 10) ** 2 / 2


def exact_draws():
    generator = np.random.default_rng(0)
    mode = generator.choice(2, CHAINS, p=WEIGHTS)
    first = CENTRES[mode] + SCALES[mode] * np.log(generator.gamma(2, size=CHAINS))
    return np.column_stack([first, first**2 / 10 + generator.normal(size=CHAINS)])


def p_value(x):
    """Of the hypothesis that the rows of `x` are independent draws of `skewed`."""
    first = special.gammainc(2, np.exp(np.minimum((x[:, :1] - CENTRES) / SCALES, 50))) @ WEIGHTS
    return min(
        stats.kstest(first, "uniform").pvalue, stats.kstest(x[:, 1] - x[:, 0] ** 2 / 10, "norm").pvalue
    )


def scramble(couplings):
    """New couplings are the identity, whose Jacobian could not be missed."""
    generator = np.random.default_rng(1)
    for weight in (couplings.last, couplings.direct, couplings.last_bias):
        weight.assign(0.03 * generator.normal(size=weight.shape))


@pytest.fixture(scope="module")
def untrained():
    sampler = tfmcgan.LearnedSampler(skewed, 2, persistence=0.7)
    scramble(sampler.couplings)
    for weight, value in zip(sampler.whitening, match_moments(exact_draws()), strict=True):
        weight.assign(value)
    return sampler


@pytest.fixture(scope="module")
def trained():
    sampler = tfmcgan.LearnedSampler(skewed, 2)
    sampler.fit(epochs=3)
    return sampler


def after_steps(sampler, steps=10):
    start = exact_draws()
    x = tfmcgan.run_chain(sampler.kernel, start, steps, seed=0).numpy()
    # A chain that never moves is invariant too.
    assert (x != start).all(1).mean() > 0.4
    return x


@pytest.fixture(params=["untrained", "trained"])
def sampler(request, monkeypatch):
    """With the learned move alone, so that no other move can repair its errors."""
    sampler = request.getfixturevalue(request.param)
    monkeypatch.setattr(type(sampler), "moves", Moves(couplings=True, hamiltonian=False))
    return sampler


def test_the_chain_leaves_a_skewed_target_invariant(sampler):
    assert p_value(after_steps(sampler)) > 1e-4


def test_without_the_jacobian_it_does_not(sampler, monkeypatch):
    whole = Couplings._apply

    def without_jacobian(self, x, inverse):
        y, log_jacobian = whole(self, x, inverse)
        return y, 0 * log_jacobian

    monkeypatch.setattr(Couplings, "_apply", without_jacobian)
    assert p_value(after_steps(sampler)) < 1e-8


def accept_all(propose, log_prob):
    def kernel(here, seed):
        state, info = propose(getattr(here, "state", here), seed)
        info = info._replace(accepted=tf.ones(CHAINS, bool))
        return Evaluated(state, log_prob(state)) if isinstance(here, Evaluated) else state, info

    return kernel


def test_without_the_accept_step_it_does_not(sampler, monkeypatch):
    monkeypatch.setattr(transition, "metropolis", accept_all)
    assert p_value(after_steps(sampler)) < 1e-8


def test_the_hamiltonian_move_is_invariant_by_its_own_accept_step(untrained, monkeypatch):
    monkeypatch.setattr(type(untrained), "moves", Moves(couplings=True, hamiltonian=True))
    monkeypatch.setattr(transition, "_LEARNED_MOVES", 1)
    assert p_value(after_steps(untrained, 3)) > 1e-4
    monkeypatch.setattr(hamiltonian, "metropolis", accept_all)
    # Some paths now diverge.
    assert p_value(np.nan_to_num(after_steps(untrained, 1)).clip(-1e9, 1e9)) < 1e-8


def test_the_step_without_couplings_is_invariant_whatever_its_force(untrained, monkeypatch):
    monkeypatch.setattr(type(untrained), "moves", Moves(couplings=False, hamiltonian=False))
    untrained.force.assign(0.3 * np.random.default_rng(0).normal(size=untrained.force.shape))
    assert p_value(after_steps(untrained, 20)) > 1e-4


def test_fitted_kicks_cancel_a_cubic_term():
    def log_prob(z):
        return -tf.reduce_sum(z * z, 1) / 2 + 1e-3 * (z[:, 0] ** 3 - 2 * z[:, 0] * z[:, 1] * z[:, 2])

    z, v = tf.constant(np.random.default_rng(0).normal(size=(2, 2000, 3)))

    def energy_error(moved, momentum):
        return np.std(log_prob(moved) - log_prob(z) - tf.reduce_sum(momentum**2 - v**2, 1) / 2)

    force = tf.constant(skew.fit_force(z.numpy(), locate(log_prob, z).gradient.numpy()))
    assert energy_error(*skew.rotate_with_kicks(z, v, 2, force)) < energy_error(*skew.rotate(z, v, 2)) / 50


def test_one_dimension_is_invariant_too():
    sampler = tfmcgan.LearnedSampler(lambda x: 2 * x[:, 0] - tf.exp(x[:, 0]), 1)
    scramble(sampler.couplings)
    start = np.log(np.random.default_rng(0).gamma(2, size=(CHAINS, 1)))
    x = tfmcgan.run_chain(sampler.kernel, start, 8, seed=0).numpy()
    assert (x != start).mean() > 0.5
    assert stats.kstest(np.exp(x[:, 0]), stats.gamma(2).cdf).pvalue > 1e-4


def test_couplings_invert_and_report_their_jacobian():
    couplings = Couplings(5, 16)
    scramble(couplings)
    z = noise.normal(noise.row_seeds(0, 1), [5], tf.float64)
    x, log_jacobian = couplings.decode(z)
    np.testing.assert_allclose(np.append(*couplings.encode(x)), np.append(z, log_jacobian), atol=1e-9)
    nudge = 1e-3 * np.eye(5)
    jacobian = (couplings.decode(z + nudge)[0] - couplings.decode(z - nudge)[0]) / 2e-3
    assert abs(log_jacobian[0]) > 0.01
    assert np.linalg.slogdet(jacobian)[1] == pytest.approx(float(log_jacobian[0]), abs=1e-3)


def test_training_finds_both_modes_and_jumps_between_them(trained):
    assert trained.moves.couplings
    before = trained.get_weights()
    # As many chains as training ran, which saves a compilation.
    draws = trained.sample(draws=200, chains=512)
    assert draws.accepted.mean() > 0.6
    in_small_mode = draws.values[..., 0] > 0
    assert in_small_mode.any(1).all()
    assert not in_small_mode.all(1).any()
    shares = in_small_mode.mean(1)
    assert abs(shares.mean() - WEIGHTS[1]) < 4 * stats.sem(shares)
    np.testing.assert_equal(trained.get_weights(), before)
    np.testing.assert_array_equal(trained.sample(200, 512).values, draws.values)
    assert not np.array_equal(trained.sample(200, 512, seed=1).values, draws.values)


def test_a_nearly_gaussian_target_gets_local_moves_and_no_network():
    # Mildly skewed coordinates, but too many of them for the Gaussian to be accepted often.
    sampler = tfmcgan.LearnedSampler(lambda x: tf.reduce_sum(5 * x - tf.exp(x), 1), 40)
    assert not sampler.fit().history
    assert sampler.moves == Moves(couplings=False, hamiltonian=True)
    last = sampler.sample(draws=16, chains=512).values[:, -1]
    assert stats.kstest(np.exp(last).ravel(), stats.gamma(5).cdf).pvalue > 1e-4


def test_the_critic_learns_to_tell_pairs_from_independent_samples():
    # Proposals that keep nearly all of their state make pairs that are easy to spot.
    sampler = tfmcgan.LearnedSampler(lambda x: -tf.reduce_sum(x * x, 1) / 2, 2, persistence=0.99)
    sampler.training_samples.assign(np.random.default_rng(0).normal(size=sampler.training_samples.shape))
    sampler.compile()
    sampler.optimizer.build(sampler.trainable_weights)
    step = tf.function(lambda: sampler.train_step(None)["wasserstein"], autograph=False)
    distances = [float(step()) for _ in range(300)]
    assert np.mean(distances[-50:]) > np.mean(distances[:10]) + 0.3


def test_a_weights_file_holds_the_whole_sampler(trained, tmp_path):
    trained.save_weights(tmp_path / "a.weights.h5")
    restored = tfmcgan.LearnedSampler(skewed, 2, seed=5)
    restored.load_weights(tmp_path / "a.weights.h5")
    x = exact_draws()[:50]
    np.testing.assert_array_equal(*(tfmcgan.run_chain(s.kernel, x, 1, 0) for s in (trained, restored)))


def test_an_export_runs_the_same_chain(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(type(trained), "moves", Moves(couplings=True, hamiltonian=True))
    served = tf.saved_model.load(tfmcgan.export(trained, tmp_path / "model")).signatures["serving_default"]
    x, seed = tf.constant(exact_draws()[:50]), tf.range(50, dtype=tf.int64)
    moved = served(x=x, seed=seed, steps=tf.ones(50, tf.int32))["x"]
    assert np.mean(moved != x) > 0.5
    np.testing.assert_allclose(moved, tfmcgan.run_chain(trained.kernel, x, 1, seed), atol=1e-3)


def test_tfp_runs_it(untrained):
    kernel = tfmcgan.as_tfp_kernel(untrained)
    assert kernel.is_calibrated
    start = exact_draws()
    x, accepted = tfp.mcmc.sample_chain(
        3, start, kernel=kernel, trace_fn=lambda _, r: r.accepted, seed=(0, 1)
    )
    np.testing.assert_array_equal(accepted[0], np.any(x[0] != start, 1))
    assert p_value(x[-1].numpy()) > 1e-4


def test_other_numbers_of_chains_share_a_compiled_program(trained):
    trained.sample(8, chains=32)
    traced = trained._block.experimental_get_tracing_count()
    for chains in (17, 100):
        values = trained.sample(30, chains).values
        assert len(np.unique(values[:, -1, 0])) == chains
    assert trained._block.experimental_get_tracing_count() == traced


def test_misuse_is_named(untrained):
    with pytest.raises(UserError, match="call fit"):
        untrained.sample()
    with pytest.raises(UserError, match="float64"):
        tfmcgan.run_chain(untrained.kernel, tf.zeros([3, 2]), 1, seed=0)
    with pytest.raises(UserError, match="persistence"):
        tfmcgan.LearnedSampler("ring", persistence=1)


def test_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in toy_kernels.code_blocks("exact-sampling.md", "python"):
        exec(block, names)
    # The conjugate posterior of the rate.
    rate, truth = names["draws"].summary["rate"], stats.gamma(2 + 28, scale=1 / (1 + 5))
    assert names["draws"].problem is None
    assert abs(rate.mean - truth.mean()) < 4 * truth.std() / rate.ess**0.5
    assert abs(names["values"].numpy().mean() - truth.mean()) < 4 * truth.std() / len(names["values"]) ** 0.5
