"""The Hamiltonian autoencoder and `tfmcgan vae`, on images small enough to have exact answers."""

import json
import math
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import special, stats

import tfmcgan
from tfmcgan import noise
from tfmcgan.errors import UserError
from tfmcgan.vi.vae import HamiltonianVAE

PATTERNS = np.array([np.arange(16) < 8, np.arange(16) >= 8], np.uint8).reshape(2, 4, 4, 1) * 255


@pytest.mark.parametrize("inference_network", [True, False])
def test_the_likelihood_matches_quadrature_over_the_code(inference_network):
    model = HamiltonianVAE.for_data(
        tfmcgan.load_data(PATTERNS), latent=1, hidden=8, leapfrog_steps=6, inference_network=inference_network
    )
    random = np.random.default_rng(0)
    for weight in model.decoder.weights:
        weight.assign(random.normal(0, 0.45, weight.shape))
    for weight in model.transitions[0].weights:
        weight.assign_add(random.normal(0, 0.05, weight.shape))
    codes = np.linspace(-8, 8, 1601)
    logits = np.asarray(model.decoder(codes[:, None]) + model.pixel_bias, float)
    signs = np.where(PATTERNS[0].ravel(), 1, -1)
    joint = special.log_expit(signs * logits).sum(1) + stats.norm.logpdf(codes)
    truth = -special.logsumexp(joint) - math.log(0.01)

    # Copies of one image, so that the standard error over images is that of the estimate.
    report = model.test_report(tfmcgan.load_data(np.repeat(PATTERNS[:1], 100, 0)), samples=400)
    assert abs(report.negative_log_likelihood - truth) < 4 * report.negative_log_likelihood_se < 0.05
    assert report.negative_bound > truth + 4 * report.negative_bound_se


def test_a_report_runs_each_chain_once_and_compiles_once():
    model = HamiltonianVAE.for_data(PATTERNS, latent=2, hidden=4, leapfrog_steps=0)
    for count in (3, 100):
        data, indices = tfmcgan.load_data(np.resize(PATTERNS, (count, *PATTERNS.shape[1:]))), np.arange(count)
        encoded = model.encode_for_test(data.take(indices), indices)
        bound = np.mean([model.log_weights(encoded, indices, sample) for sample in range(5)])
        assert model.test_report(data, samples=5).negative_bound == pytest.approx(-bound, rel=1e-5)
    assert model._compiled_log_weights.experimental_get_tracing_count() == 1


def test_a_transition_that_keeps_all_its_momentum_still_learns():
    model = HamiltonianVAE.for_data(PATTERNS, latent=2, hidden=4, leapfrog_steps=8)
    model.transitions[0].logit_kept.assign([50.0, -50.0])
    model.compile(run_eagerly=True)
    assert model.fit(PATTERNS, verbose=0).history["skipped"] == [0]


def test_a_run_whose_gradients_are_all_nan_stops(refused, monkeypatch):
    def spoilt(model, batch, seed, training):
        return tf.sqrt(0 * model.start_bias)

    monkeypatch.setattr(HamiltonianVAE, "bounds", spoilt)
    np.save("patterns.npy", PATTERNS)
    assert "diverged" in refused("vae", "--data=patterns.npy", "--hidden=4", "--iterations=100")


def test_convolutions_fit_any_image_size_and_every_weight_learns(tmp_path):
    data = tfmcgan.load_data(np.random.default_rng(0).integers(256, size=(6, 7, 10, 3), dtype=np.uint8))
    model = HamiltonianVAE.for_data(data, arch="conv", latent=2, hidden=4, leapfrog_steps=1)
    model.compile(run_eagerly=True)
    before = [weight.numpy() for weight in model.trainable_weights]
    model.fit(data.values, batch_size=3, verbose=0)
    assert all((old != new.numpy()).any() for old, new in zip(before, model.trainable_weights, strict=True))

    model.save(tmp_path / "vae.keras")
    loaded, seeds = keras.saving.load_model(tmp_path / "vae.keras"), noise.row_seeds(0, 6)
    assert loaded.pixel_means(seeds).shape == (6, 7, 10, 3)
    batch = tf.constant(data.take(slice(6)))
    np.testing.assert_array_equal(loaded.bounds(batch, seeds, False), model.bounds(batch, seeds, False))
    with pytest.raises(UserError, match="shape"):
        model.test_report(tfmcgan.load_data(PATTERNS))


def test_the_command_learns_two_patterns_and_its_run_resumes_and_samples(command, refused):
    np.savez(
        "patterns.npz", x_train=np.tile(PATTERNS, (50, 1, 1, 1)), x_test=np.tile(PATTERNS, (10, 1, 1, 1))
    )
    small = ["--latent=2", "--hidden=16", "--leapfrog_steps=1", "--warm_up=100", "--learning_rate=0.01"]
    result = command("vae", "--data=patterns.npz", "--run_dir=run", "--iterations=600", *small)
    assert result.returncode == 0, result.stderr
    report = json.loads(Path("run/test.json").read_text())
    assert (report["iteration"], report["images"], report["held_out"]) == (600, 20, True)
    # The data's entropy is log 2. A model that ignored its code would pay 16 log 2.
    floor = math.log(2) - 4 * report["negative_log_likelihood_se"]
    assert floor < report["negative_log_likelihood"] < report["negative_bound"] < 2
    assert f"{report['negative_bound']:.2f}" in result.stdout

    assert command("sample", "--model=run", "--n=400", "--out=samples.npy").returncode == 0
    matches = ((np.load("samples.npy")[:, None] > 0.5) == (PATTERNS > 0)).all((2, 3, 4))
    np.testing.assert_allclose(matches.mean(0), 0.5, atol=0.15)

    assert "cannot change" in refused("vae", "--run_dir=run", "--resume", "--leapfrog_steps=2")
    assert "600 iterations" in command("vae", "--run_dir=run", "--resume", "--test_samples=0").stdout
    assert json.loads(Path("run/test.json").read_text()) == report


def test_vectors_are_refused(refused):
    np.save("table.npy", np.random.default_rng(0).normal(size=(20, 3)))
    assert "holds vectors" in refused("vae", "--data=table.npy", "--run_dir=run")
