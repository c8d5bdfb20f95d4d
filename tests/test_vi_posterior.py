"""Fitting a posterior. Compiling is the slow part, so the tests that need few updates run eagerly."""

import math

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from scipy import special
from toy_kernels import code_blocks

import tfmcgan
from tfmcgan import noise
from tfmcgan.errors import UserError
from tfmcgan.targets import as_target
from tfmcgan.vi.gaussian import GaussianStart
from tfmcgan.vi.gibbs import GibbsTransition, OverRelaxation
from tfmcgan.vi.posterior import MCVI
from tfmcgan.vi.transitions import HamiltonianTransition
from tfmcgan.vi.warm_start import warm_start

tfd = tfp.distributions
EAGER = {"run_eagerly": True, "jit_compile": False, "steps_per_execution": 1}


def bowl(z):
    return -tf.reduce_sum(z**4, -1)


def test_the_warm_start_is_exact_for_a_distant_and_badly_scaled_gaussian():
    mean, scale = np.array([300, -2, 0.01]), np.array([[50, 0, 0], [0.9, 0.1, 0], [0, 0.002, 0.001]])
    whiten = np.linalg.inv(scale).T
    start = GaussianStart(3, True)
    warm_start(start, as_target(lambda z: -tf.reduce_sum(((z - mean) @ whiten) ** 2, -1) / 2, 3), seed=0)
    rows = (start.gaussian().position(np.vstack([np.zeros(3), np.eye(3)])).numpy() - mean) @ whiten
    np.testing.assert_allclose(rows[0], 0, atol=0.02)
    np.testing.assert_allclose(rows[1:].T @ rows[1:], np.eye(3), atol=0.04)


def test_a_pinned_joint_with_a_positive_parameter_has_its_conjugate_answer():
    counts = np.array([3.0, 0, 4, 1])
    joint = tfd.JointDistributionNamedAutoBatched(
        {"rate": tfd.Gamma(np.float64(2), 1), "counts": lambda rate: tfd.Sample(tfd.Poisson(rate), 4)}
    )
    model = MCVI.for_target(joint.experimental_pin(counts=counts), steps=2, hidden=0)
    # XLA would compile this one anew at each update.
    assert not model.target.compilable
    model.fit(epochs=2, verbose=0)
    summary = model.summarise()
    # The posterior is Gamma(10, 5).
    evidence = special.gammaln(10) - 10 * math.log(5) - special.gammaln(counts + 1).sum()
    assert abs(summary.log_evidence - evidence) < 4 * summary.log_evidence_se < 0.02
    assert abs(summary.mean[0] - 2) < 4 * summary.mean_se[0] < 0.05
    assert summary.labels == ("rate",)


def test_overrelaxation_learns_to_overshoot_and_beats_gibbs():
    model = MCVI(as_target("gaussian"), [OverRelaxation(4)])
    model.start.trainable = False
    model.fit(epochs=30, verbose=0)
    summary = model.summarise()
    # Four Gibbs sweeps from N((−10, −10), I) can at best fall short by KL(q_T ‖ p), which is closed.
    precision = np.array([[1.01, -0.99], [-0.99, 1.01]])
    mean, covariance = np.full(2, -10.0), np.eye(2)
    for axis in np.tile(np.eye(2), (4, 1)):
        update = np.eye(2) - np.outer(axis, axis @ precision) / 1.01
        mean, covariance = update @ mean, update @ covariance @ update.T + np.diag(axis) / 1.01
    ratio = precision @ covariance
    divergence = (np.trace(ratio) + mean @ precision @ mean - 2 - np.linalg.slogdet(ratio)[1]) / 2
    assert summary.bound - 4 * summary.bound_se > math.log(10 * math.pi) - divergence
    assert -0.95 < float(model.transitions[0].alpha) < -0.4


def test_a_diverged_batch_is_counted_and_changes_no_weight():
    model = MCVI(as_target(bowl, 2), [HamiltonianTransition(hidden=2, step_size=1e100)])
    model.compile(**EAGER)
    before = model.get_weights()
    history = model.fit(epochs=1, steps_per_epoch=2, verbose=0).history
    assert history == {"loss": [np.inf], "skipped": [1.0], "learning_rate": history["learning_rate"]}
    np.testing.assert_equal(model.get_weights(), before)
    assert all(np.isfinite(variable).all() for variable in model.optimizer.variables)


def test_sequential_fitting_trains_each_part_alone_on_the_chain_so_far(monkeypatch):
    model = MCVI(as_target(bowl, 2), [HamiltonianTransition(1, 1, hidden=0), GibbsTransition()])
    parts, stages = [model.start, *model.transitions], []
    model.compile(**EAGER)
    fit = MCVI.fit

    def watched(self, **arguments):
        before = [np.concatenate(part.get_weights(), None) for part in parts]
        fit(self, **arguments)
        after = [np.concatenate(part.get_weights(), None) for part in parts]
        moved = [index for index in range(3) if (before[index] != after[index]).any()]
        stages.append((len(self.transitions), moved, self.run_eagerly))

    monkeypatch.setattr(MCVI, "fit", watched)
    model.fit_sequentially(epochs=1, steps_per_epoch=2, verbose=0)
    assert stages == [(0, [0], True), (1, [1], True), (2, [2], True)]
    assert list(model.transitions) == parts[1:]
    assert all(part.trainable for part in parts)


def test_saving_the_target_as_code_is_refused_with_the_way_that_works(tmp_path):
    with pytest.raises(UserError, match="save_weights"):
        MCVI(as_target(bowl, 2), []).save(tmp_path / "posterior.keras")
    assert not list(tmp_path.iterdir())


def test_the_manual_runs_and_its_posterior_survives_saving(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(code_blocks("variational-inference.md", "python")), names)
    posterior, summary = names["posterior"], names["summary"]
    # Its density integrates to 2π.
    assert -0.05 < summary.bound - math.log(2 * math.pi) < 4 * summary.bound_se
    assert abs(summary.log_evidence - math.log(2 * math.pi)) < 4 * summary.log_evidence_se

    own = names["own"].estimate(noise.row_seeds(0, 5000)).log_weight.numpy()
    assert -1 < own.mean() - math.log(2 * math.pi) < 0

    seeds = tf.range(5, dtype=tf.int64)
    expected = posterior.estimate(seeds)
    np.testing.assert_allclose(names["again"].estimate(seeds).log_weight, expected.log_weight)
    served = tf.saved_model.load("exports/bent/1").signatures["serving_default"](seed=seeds)
    np.testing.assert_allclose(served["x"], expected.z)
    np.testing.assert_allclose(served["log_weight"], expected.log_weight)
    assert tfmcgan.load("exports/bent").sample(3).shape == (3, 2)
