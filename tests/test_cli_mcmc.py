import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from tfmcgan import load
from tfmcgan.lazy import arviz

# Far from the start, on scales a million apart, and undefined beyond 2.5 sd on either side.
MODEL = """
import numpy as np
import tensorflow as tf

def log_prob(x):
    u = (x - [300.0, 0.0]) / [100.0, 1e-4]
    inside = -tf.reduce_sum(u * u, 1) / 2
    return tf.where(u[:, 1] > 2.5, np.float64("nan"), tf.where(u[:, 1] < -2.5, np.float64("-inf"), inside))

def energy(x):
    return tf.reduce_sum(x * x, 1)
"""


def test_a_users_density_is_sampled_summarised_and_drawn(command):
    Path("model.py").write_text(MODEL)
    result = command(
        *("mcmc", "--target", "model.py:log_prob", "--dim", 2, "--chains", 512, "--draws", 400),
        *("--out", "draws.nc", "--traces", "traces.png", "--pairs", "pairs.svg", "--export", "served"),
    )
    assert result.returncode == 0, result.stderr
    data = arviz().from_netcdf("draws.nc")
    x = data.posterior["x"].to_numpy()
    assert x.shape == (512, 400, 2)
    assert np.abs(x[..., 1]).max() <= 2.5e-4
    last = x[:, 49::50].reshape(-1, 2)
    assert stats.kstest(last[:, 0], stats.norm(300, 100).cdf).pvalue > 1e-4
    assert stats.kstest(last[:, 1] / 1e-4, stats.truncnorm(-2.5, 2.5).cdf).pvalue > 1e-4

    label, *printed = result.stdout.splitlines()[1].replace(",", "").split()
    first = x[..., 0]
    assert label == "z[0]"
    expected = [first.mean(), first.std(), arviz().ess(first), arviz().rhat(first)]
    np.testing.assert_allclose(np.array(printed, float), expected, rtol=1e-3)
    assert f"acceptance {data.sample_stats['accepted'].mean():.3f}" in result.stdout
    assert np.asarray(Image.open("traces.png")).std() > 0
    assert "<svg" in Path("pairs.svg").read_text()
    assert stats.kstest(load("served").sample(500, 5)[:, 0], stats.norm(300, 100).cdf).pvalue > 1e-4


def test_chains_that_have_not_mixed_fail_but_keep_their_draws(refused):
    line = refused("mcmc", "--target", "gaussian", "--chains", 3, "--draws", 20, "--out", "draws.npy")
    assert "have not mixed" in line
    assert np.load("draws.npy").shape == (3, 20, 2)


def test_an_energy_in_place_of_a_log_density_is_refused(refused):
    Path("model.py").write_text(MODEL)
    Path("draws.npy").write_text("earlier")
    assert "not an energy" in refused("mcmc", "--target", "model.py:energy", "--dim", 2, "--out", "draws.npy")
    assert Path("draws.npy").read_text() == "earlier"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--out a.npy", "give --target"),
        ("--target ring", "give --out"),
        ("--target rings --out a.npy", "unknown target"),
        ("--target absent.py:f --out a.npy", "no file absent.py"),
        ("--target ring --out a.csv", ".npy or .nc"),
        ("--target ring --out absent/a.npy", "cannot write"),
        ("--target ring --out a.npy --pairs a.png --traces a.png", "same file"),
        ("--target ring --out a.npy --dim 3", "has 2 dimensions"),
        ("--target ring --out a.npy --dim 5000", "at most 1,000 dimensions"),
        ("--target ring --out a.npy --draws 2", "at least 8 draws"),
        ("--target ring --out a.npy --draws 1000000000", "the most is"),
        ("--target ring --out a.npy --chains 0", "--chains"),
        ("--target ring --out a.npy --spread nan", "spread"),
        ("--target ring --out a.npy --start 1,x", "--start"),
        ("--target ring --out a.npy --start 1,2,3", "3 numbers"),
    ],
)
def test_bad_flags_are_named(refused, flags, cause):
    assert cause in refused("mcmc", *flags.split())
    assert not list(Path().iterdir())


def test_a_bad_flag_does_not_load_tensorflow():
    script = (
        "import atexit, sys; from tfmcgan.cli import main;"
        "atexit.register(lambda: print('tensorflow' in sys.modules));"
        "main(['mcmc', '--target', 'ring', '--out', 'a.csv'])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "False\n")
