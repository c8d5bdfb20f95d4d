"""`tfmcgan vi`, as a user runs it."""

import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

MODEL = """
import tensorflow as tf

def shifted(z):
    print("a user's debugging line")
    return -((z[:, 0] - 5) ** 2) / 8 - 2 * (z[:, 1] + 1) ** 2

def positive(z):
    return tf.math.log(z[:, 0] + 0.5) - (z[:, 0] + 0.5) ** 2

def improper(z):
    return tf.reduce_sum(z**2, -1)

def wrong_shape(z):
    return -(z**2)

def no_gradient(z):
    return tf.stop_gradient(-tf.reduce_sum(z**2, -1))

def fails_later(z):
    return tf.numpy_function(few_rows, [z], tf.float64) * z[:, 0] - tf.reduce_sum(z**2, -1)

def few_rows(z):
    if len(z) > 20:
        raise ValueError("too many rows")
    return 0 * z[:, 0]

@tf.custom_gradient
def square(z):
    return z**2, lambda upstream: tf.raw_ops.PreventGradient(input=2 * z * upstream)

def one_derivative(z):
    return -tf.reduce_sum(square(z), -1)

def not_finite(z):
    return tf.math.log(z[:, 0] - 1)
"""


@pytest.fixture(autouse=True)
def model_file(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)


def test_json_draws_and_plot_of_a_users_function(command):
    result = command(
        *("vi", "--target=model.py:shifted", "--dim=2", "--steps=0", "--epochs=4", "--runs=8000"),
        *("--json", "--out=draws.npy", "--plot=plot.png"),
    )
    assert result.returncode == 0
    figures = json.loads(result.stdout)
    assert -0.01 < figures["bound"] - math.log(2 * math.pi) <= 4 * figures["bound_se"] + 1e-9
    assert abs(figures["log_evidence"] - math.log(2 * math.pi)) <= 4 * figures["log_evidence_se"] + 1e-9
    draws = np.load("draws.npy")
    assert draws.shape == (2000, 2)
    for mean, sd in [(figures["mean"], figures["sd"]), (draws.mean(0), draws.std(0))]:
        np.testing.assert_allclose((np.array(mean) - [5, -1]) / [2, 0.5], 0, atol=4 / math.sqrt(2000))
        np.testing.assert_allclose(sd, [2, 0.5], rtol=4 / math.sqrt(4000))
    with Image.open("plot.png") as picture:
        red, _, blue = np.moveaxis(np.asarray(picture.convert("RGB"), int), -1, 0)
    assert np.mean(blue > red + 20) > 0.01


def test_runs_outside_the_support_fail_the_command_and_void_the_bound(command):
    result = command("vi", "--target=model.py:positive", "--dim=1", "--steps=0", "--epochs=0", "--json")
    assert result.returncode == 1
    assert json.loads(result.stdout)["bound"] is None
    assert "bijector" in result.stderr


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("wrong_shape", "must map shape"),
        ("no_gradient", "no gradient"),
        ("not_finite", "not finite at the start"),
        ("improper", "no finite integral"),
        ("fails_later", "too many rows"),
        ("one_derivative", "no second derivative"),
    ],
)
def test_a_bad_function_is_named(refused, function, cause):
    line = refused("vi", f"--target=model.py:{function}", "--dim=2", "--out=draws.npy")
    assert cause in line
    assert not Path("draws.npy").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("vi --target=gaussian --out=draws.csv", "must end in .npy"),
        ("vi --target=gaussian --transition=metropolis --steps=9", "doubles the cost"),
        ("vi --target=gaussian --runs=5", "at least 100 runs"),
        ("vi --target=gaussian --out=a.npy --draws=30000", "as many --runs"),
        ("vi --target=model.py:shifted --dim=3 --plot=a.png", "2 dimensions"),
        ("vi --target=model.py:shifted --dim=5000 --covariance=full", "allows 1000"),
        ("vi --target=model.py:shifted --dim=50000", "fewer runs"),
        ("vae --arch=mlp", "dense, conv"),
        ("vae --test_samples=-1", "test_samples"),
    ],
)
def test_bad_flags_are_refused_before_tensorflow_loads(arguments, cause, tmp_path):
    script = "import sys; sys.modules['tensorflow'] = None; from tfmcgan.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments.split()], cwd=tmp_path, capture_output=True, text=True
    )
    (line,) = result.stderr.splitlines()
    assert result.returncode != 0
    assert cause in line
