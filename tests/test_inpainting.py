"""Inpainting with linear decoders, whose conditional laws are known."""

import keras
import numpy as np
import pytest
from scipy import stats

import tfmcgan
from tfmcgan.config import ChainConfig

ROWS = 4000
WEIGHTS = np.array([[0.6, 0.5, -0.2, 0.4], [0.3, -0.3, 0.6, 0.5]])
MEAN, SD = np.array([100.0, -3, 0, 7]), np.array([20.0, 0.1, 1, 0])


def linear(weights, shape=None, mean=0, sd=1, split=False, **settings):
    """A chain whose decoder multiplies by `weights`. With `split`, each coordinate is a code of its own."""
    size, shape = len(weights), shape or weights.shape[1:]
    x, codes = keras.Input(shape), [keras.Input(s) for s in ([(1,), (1, 1, 1)] if split else [(size,)])]
    flat = keras.layers.Flatten()
    encoded = [keras.layers.Reshape(c.shape[1:])(keras.layers.Dense(c.shape[-1])(flat(x))) for c in codes]
    product = keras.layers.Dense(weights.shape[1], use_bias=False)
    joined = keras.ops.concatenate([keras.layers.Flatten()(code) for code in codes], 1)
    decoder = keras.Model(codes if split else codes[0], keras.layers.Reshape(shape)(product(joined)))
    product.set_weights([weights])
    encoder = keras.Model(x, encoded if split else encoded[0])
    operator = tfmcgan.Operator(shape, ChainConfig(**{"noise_sd": 1.0} | settings), encoder, decoder)
    operator.mean.assign(np.broadcast_to(mean, shape))
    operator.sd.assign(np.broadcast_to(sd, shape))
    return tfmcgan.load(operator)


def assert_moments(x, mean, variance):
    assert x.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / len(x)))
    assert x.var() == pytest.approx(variance, rel=4 * np.sqrt(2 / len(x)))


@pytest.fixture(scope="module")
def table():
    return linear(WEIGHTS, mean=MEAN, sd=SD)


@pytest.mark.parametrize(
    ("settings", "variance"),
    [({}, 2), ({"noise_sd": 0.5, "split": True}, 1.25), ({"noise_sd": 2, "one_shot": True}, 4)],
)
def test_one_known_column_gives_the_gaussian_conditional(settings, variance):
    x = np.tile([120, np.nan, np.nan, np.nan], (ROWS, 1))
    filled = linear(WEIGHTS, mean=MEAN, sd=SD, **settings).inpaint(x, [1, 0, 0, 0])
    covariance = variance * WEIGHTS.T @ WEIGHTS
    # The error in the known column is nearly Gaussian, and small beside its spread.
    slopes = covariance[0] / (covariance[0, 0] + 0.05**2)
    for i in (1, 2):
        assert_moments(
            (filled[:, i] - MEAN[i]) / SD[i], slopes[i], covariance[i, i] - slopes[i] * covariance[0, i]
        )
    assert (filled[:, [0, 3]] == [120, 7]).all()


def test_values_that_the_decoder_cannot_reach_give_the_documented_law():
    known = np.array([1.0, -1, -0.5])
    filled = linear(WEIGHTS).inpaint(np.tile([*known, 0], (ROWS, 1)), [1, 1, 1, 0])
    codes = np.stack(np.meshgrid(*[np.linspace(-4, 4, 401)] * 2), -1).reshape(-1, 2)
    decoded = codes @ WEIGHTS
    # Three errors count as two, the size of the code.
    errors = np.linalg.norm(decoded[:, :3] - known, axis=1)[:, None] * [1, 0]
    density = stats.multivariate_t(shape=0.05**2 * np.eye(2), df=32).pdf(errors)
    density *= stats.multivariate_normal(cov=2 * np.eye(2)).pdf(codes)
    mean = np.average(decoded[:, 3], weights=density)
    assert_moments(filled[:, 3], mean, np.average(np.square(decoded[:, 3] - mean), weights=density))


@pytest.mark.parametrize("steps", [0, 200])
def test_with_nothing_known_the_code_keeps_its_prior(table, steps):
    filled = table.inpaint(np.full((ROWS, 4), np.nan), [0, 0, 0, 0], steps)
    assert_moments(filled[:, 2], 0, 2 * np.square(WEIGHTS[:, 2]).sum())


def test_a_constant_column_is_kept_and_says_nothing(table):
    x = np.tile([120.0, 0, 0, -50], (5, 1))
    filled = table.inpaint(x, [1, 0, 0, 1], 20)
    np.testing.assert_array_equal(filled[:, :3], table.inpaint(x, [1, 0, 0, 0], 20)[:, :3])
    assert (filled[:, 3] == -50).all()


def test_with_everything_known_nothing_changes(table):
    x = np.float32([[1, 2, 3, 4], [1e30, 0, 0, 0]])
    np.testing.assert_array_equal(table.inpaint(x, [1, 1, 1, 1]), x)


def test_a_variation_is_the_fitted_code_with_a_share_of_fresh_noise():
    start, kept = np.array([1.2, -0.4]), 0.97
    varied = linear(0.5 * np.eye(2)).vary(np.tile(start, (ROWS, 1)))
    prior, tolerance = 2 * 0.5**2, 0.05**2
    share = prior / (prior + tolerance)
    for column, value in zip(varied.T, start, strict=True):
        assert_moments(column, kept * share * value, kept**2 * share * tolerance + (1 - kept**2) * prior)


@pytest.mark.parametrize(("scale", "side"), [(0.1, 8), (1, 64), (1000, 8)])
def test_the_hidden_half_is_recovered_at_any_scale_and_size(scale, side):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(8, side * side * 3))
    x = (rng.normal(size=(20, 8)) @ weights * min(scale, 0.2)).reshape(-1, side, side, 3)
    known = np.arange(side)[:, None].repeat(side, 1) < side // 2
    errors = (linear(scale * weights, x.shape[1:]).inpaint(x, known) - x)[:, ~known]
    # The pixels' own spread is at least 0.28.
    assert np.sqrt(np.square(errors).mean((1, 2))).max() < 0.05
