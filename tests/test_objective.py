import numpy as np
import pytest
import tensorflow as tf

from tfmcgan import noise
from tfmcgan.chain import Info
from tfmcgan.gan.objective import damped, dependence, gradient_penalty, objective, rollout, spread_steps

REAL = tf.constant([[1.0, 2.0], [3.0, 4.0]])
FAKE = tf.constant([[0.0, 1.0], [1.0, 0.0], [2.0, 2.0]])


@pytest.mark.parametrize(("slope", "penalty"), [(1.0, 16.0), (0.0, 25.0)])
def test_a_linear_critic_by_hand(slope, penalty):
    # Real scores are 11 and 25, fake ones 4, 3 and 14, and the gradient's norm is 5 everywhere.
    terms = objective(
        lambda x: 3 * x[:, 0] + 4 * x[:, 1], REAL, FAKE, noise.row_seeds(0, 2), penalty_weight=10, slope=slope
    )
    np.testing.assert_allclose(terms, [18 - 7, penalty, 10 * penalty - 11], rtol=1e-6)


def test_the_penalty_is_taken_uniformly_between_real_and_fake():
    # The critic x²/2 has slope x, so the penalty is the mean of u² for u uniform on (0, 3): 3, with sd 2.68.
    rows = 4000
    penalty = gradient_penalty(
        lambda x: x[:, 0] ** 2 / 2, tf.fill([5, 1], 3.0), tf.zeros([7, 1]), noise.row_seeds(1, rows), 0.0
    )
    assert abs(penalty - 3) < 4 * 2.68 / rows**0.5


def test_the_penalty_gives_the_operator_no_gradient():
    shift = tf.Variable(0.5)
    with tf.GradientTape(persistent=True) as tape:
        terms = objective(
            lambda x: x[:, 0] ** 2, REAL, FAKE + shift, noise.row_seeds(0, 2), penalty_weight=10, slope=1
        )
    # The mean of 2 (x + 0.5) over the fakes' first column.
    assert float(tape.gradient(terms.critic_loss, shift)) == pytest.approx(3.0)
    assert float(tape.gradient(terms.wasserstein, shift)) == pytest.approx(-3.0)


def test_step_counts_are_uniform():
    assert np.bincount(spread_steps(16, 4)).tolist() == [0, 4, 4, 4, 4]


def test_a_rollout_gives_each_row_its_steps_and_differentiates_through_all():
    steps, gain = [2, 4, 1, 3, 1], tf.Variable(2.0)
    with tf.GradientTape() as tape:
        moved = rollout(lambda x, _: (gain * x, Info()), tf.ones([5, 1]), steps, noise.row_seeds(0, 5))[:, 0]
    np.testing.assert_array_equal(moved, [4, 16, 2, 8, 2])
    np.testing.assert_array_equal(tape.jacobian(moved, gain), [4, 32, 1, 12, 1])


def test_a_rollout_draws_fresh_noise_at_each_step():
    rows = 2000
    moved = rollout(
        lambda x, seed: (x + noise.normal(seed), Info()), tf.zeros(rows), [4] * rows, noise.row_seeds(0, rows)
    )
    assert abs(np.var(moved) - 4) < 4 * 4 * (2 / rows) ** 0.5


def test_damping_scales_the_gradient_alone():
    x = tf.constant([3.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = damped(x, 0.25) ** 2
    np.testing.assert_array_equal([y, tape.gradient(y, x)], [[9], [1.5]])


def test_dependence_by_hand():
    # Centred, the states are −1, 0, 1 and the codes −2, 0, 2. Two of nine products remain: −1 and −4.
    # The codes' variance is 8/3.
    states = tf.constant([[4.0], [5.0], [6.0]])
    assert float(dependence(states, 2 * states)) == pytest.approx((2 * 4 / 9) / (2 / 9) ** 0.5 / (8 / 3))
    assert float(dependence(states[:1], states[:1])) == 0


def test_dependence_sees_the_leading_component_and_not_the_others():
    x = np.random.default_rng(0).normal(size=(1000, 2)).astype(np.float32)
    states = x * np.float32([1, 0.03])
    # For a code that is the leading component, it is E[(x x′)²] = 1, with a standard error of √(2 / n).
    assert float(dependence(states, x[:, :1])) == pytest.approx(1, abs=4 * (2 / 1000) ** 0.5)
    assert abs(dependence(states, x[:, 1:])) < 4 * 2**0.5 / 1000 + 0.03**2
