import functools
import re

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from scipy import stats

from tfmcgan.errors import UserError
from tfmcgan.leapfrog import leapfrog, locate
from tfmcgan.targets import as_target

tfd = tfp.distributions
GRID = np.linspace(-15, 15, 3001)


def skewed(z):
    return 2 * z[:, 0] - tf.exp(z[:, 0]) - (z[:, 1] - z[:, 0]) ** 2 / 2


def test_a_bijector_brings_its_jacobian():
    target = as_target(lambda x: 3 * tf.math.log(x[:, 0]) - x[:, 0], 1, tfp.bijectors.Exp())
    z = tf.constant(GRID[:, None])
    assert np.trapezoid(np.exp(target.log_prob(z)), GRID) == pytest.approx(6)  # Γ(4)
    np.testing.assert_allclose(target.constrain(z), np.exp(z))
    assert target.compilable


def test_a_pinned_joint_distribution_integrates_to_its_evidence():
    joint = tfd.JointDistributionNamedAutoBatched(
        {"rate": tfd.Beta(2.0, 3.0), "wins": lambda rate: tfd.Binomial(10.0, probs=rate)}
    )
    target = as_target(joint.experimental_pin(wins=7.0))
    evidence = np.trapezoid(np.exp(target.log_prob(tf.constant(GRID[:, None]))), GRID)
    assert evidence == pytest.approx(stats.betabinom.pmf(7, 10, 2, 3), rel=1e-4)
    assert target.labels == ("rate",)
    # XLA would compile its vectorized_map again for every input.
    assert not target.compilable


def test_a_simplex_has_one_more_column_than_dimensions():
    @tfd.JointDistributionCoroutineAutoBatched
    def joint():
        shares = yield tfd.Dirichlet(np.ones(3), name="shares")
        scale = yield tfd.HalfNormal(np.float64(1), name="scale")
        yield tfd.Normal(shares, scale, name="seen")

    target = as_target(joint.experimental_pin(seen=np.array([0.2, 0.3, 0.5])))
    assert target.dim == 3
    assert target.labels == ("shares[0]", "shares[1]", "shares[2]", "scale")
    values = target.constrain(tf.constant([[1.0, -2, -3]], tf.float64)).numpy()
    assert values[0, :3].sum() == pytest.approx(1)
    assert values[0, 3] > 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda z: -(z**2), "but it returned (8, 2)"),
        (lambda z: -tf.reduce_sum(z**2), "but it returned ()"),
        (lambda z: -np.sum(np.square(z), axis=1), "no gradient"),
        (lambda z: tf.constant(-np.sum(np.square(z), axis=1)), "no gradient"),
        (lambda z: -(z[:, 0] ** 2), "no gradient in coordinate 1"),
        (lambda z: tf.reduce_sum(tf.math.log(z), 1), "not finite at the start"),
        (lambda z: z[:, 0] - tf.reduce_sum(z**2), "from that row alone"),
        (lambda z: z[:, 5], "raised InvalidArgumentError"),
        (tfd.Poisson(1.0), "discrete"),
        (3, "must be a function"),
    ],
)
def test_a_bad_density_is_named_in_one_line(function, message):
    with pytest.raises(UserError, match=re.escape(message)) as error:
        as_target(function, 2)
    assert "\n" not in str(error.value)


def test_a_file_that_raises_is_named_with_its_line(tmp_path):
    (tmp_path / "model.py").write_text("x = 1\ny = x / 0\n")
    with pytest.raises(UserError, match="ZeroDivisionError at line 2"):
        as_target(f"{tmp_path}/model.py:f", 1)


def test_a_file_may_branch_in_python(tmp_path):
    (tmp_path / "model.py").write_text(
        "import tensorflow as tf\n"
        "def f(z):\n"
        "    if tf.reduce_any(tf.math.is_nan(z)):\n"
        "        z = tf.zeros_like(z)\n"
        "    return -z[:, 0] ** 2\n"
    )
    with pytest.raises(UserError, match="--dim"):
        as_target(f"{tmp_path}/model.py:f")
    target = as_target(f"{tmp_path}/model.py:f", 1)
    assert tf.function(target.log_prob, autograph=False)(tf.constant([[3.0]], tf.float64)) == -9


def test_operations_that_xla_lacks_are_noticed():
    assert not as_target(lambda z: tf.math.log(tf.math.special.bessel_k0(1 + z[:, 0] ** 2)), 1).compilable


@pytest.mark.parametrize("steps", [5, tf.constant(5)])
def test_leapfrog_is_reversible_and_preserves_volume(steps):
    at = functools.partial(locate, skewed)

    def flow(state):
        point, momentum = leapfrog(at, at(state[:, :2]), state[:, 2:], np.array([0.3, 0.1]), steps)
        return np.concatenate([point.z, -momentum], axis=1)

    state = np.array([[0.4, -1.0, 0.7, 1.3]])
    moved = flow(tf.constant(state))
    assert np.abs(moved - state).min() > 0.1
    np.testing.assert_allclose(flow(tf.constant(moved)), state, atol=1e-12)
    nudge = 1e-6 * np.eye(4)
    jacobian = (flow(tf.constant(state + nudge)) - flow(tf.constant(state - nudge))) / 2e-6
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-7)


def test_leapfrog_follows_a_harmonic_oscillator():
    at = functools.partial(locate, lambda z: -(z[:, 0] ** 2) / 2)
    point, momentum = leapfrog(at, at(tf.ones([1, 1])), tf.zeros([1, 1]), 0.02, 50)
    np.testing.assert_allclose([point.z[0, 0], momentum[0, 0]], [np.cos(1), -np.sin(1)], atol=1e-4)
