"""The per-row noise against SplitMix64 in plain integers, and against the laws that it claims."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tfmcgan import noise

ROWS = 50_000


def splitmix64(state, count):
    for _ in range(count):
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(-(2**63), 2**63 - 1))
def test_a_row_is_the_splitmix64_stream_of_its_seed(seed):
    for dtype, bits in [(tf.float32, 23), (tf.float64, 52)]:
        expected = [((value >> 64 - bits) + 0.5) / 2**bits for value in splitmix64(seed, 5)]
        assert noise.uniform(tf.constant([seed], tf.int64), [5], dtype).numpy().tolist() == [expected]


def test_the_lowest_draw_is_still_a_finite_normal():
    # SplitMix64 maps the state 0 to 0.
    seed = tf.constant([2**64 - 0x9E3779B97F4A7C15], tf.uint64)
    assert noise.normal(seed).numpy() == pytest.approx([stats.norm.ppf(2.0**-24)], rel=1e-5)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
def test_draws_are_normal_into_the_tails(dtype):
    draws = noise.normal(noise.fold(np.arange(ROWS), 0), [20], dtype).numpy().ravel()
    assert stats.kstest(draws, "norm").pvalue > 1e-3
    expected = draws.size * 2 * stats.norm.sf(3.5)
    assert abs((abs(draws) > 3.5).sum() - expected) < 4 * np.sqrt(expected)


def independence(a, b):
    """The p-value of a χ² test on a 16×16 table, which also sees dependence that is not linear."""
    counts = np.histogram2d(np.ravel(a), np.ravel(b), 16, [(0, 1), (0, 1)])[0]
    return stats.chisquare(counts.ravel()).pvalue


def draws(seed, step=0):
    return noise.uniform(noise.fold(seed, step), [4]).numpy()


SEEDS = 2 * np.arange(ROWS)
PAIRS = {
    "consecutive seeds": lambda: (draws(SEEDS), draws(SEEDS + 1)),
    "seeds that differ in a high bit": lambda: (draws(SEEDS), draws(SEEDS + 2**32)),
    "opposite seeds": lambda: (draws(SEEDS + 1), draws(-SEEDS - 1)),
    "consecutive steps": lambda: (draws(SEEDS), draws(SEEDS, 1)),
    "the start and the first step": lambda: (draws(SEEDS, -1), draws(SEEDS)),
    "the next seed and the next step": lambda: (draws(SEEDS + 1), draws(SEEDS, 1)),
    "neighbouring values": lambda: (draws(SEEDS)[:, ::2], draws(SEEDS)[:, 1::2]),
    "the next value and the next step": lambda: (draws(SEEDS)[:, 1], draws(SEEDS, 1)[:, 0]),
    "the next value and the next seed": lambda: (draws(SEEDS)[:, 1], draws(SEEDS + 1)[:, 0]),
    "batches of consecutive seeds": lambda: (
        draws(noise.row_seeds(0, ROWS)),
        draws(noise.row_seeds(1, ROWS)),
    ),
    "split seeds": lambda: [noise.uniform(part, [4]) for part in noise.split(SEEDS)],
}


@pytest.mark.parametrize("pair", PAIRS)
def test_related_streams_are_independent(pair):
    assert independence(*PAIRS[pair]()) > 1e-4


def test_the_independence_test_catches_a_counter_that_is_not_hashed():
    assert independence(SEEDS * 0.618034 % 1, (SEEDS + 1) * 0.618034 % 1) < 1e-4


def test_xla_draws_the_same_numbers():
    seeds = tf.range(-500, 500, dtype=tf.int64)

    def draw(seeds):
        return noise.normal(noise.fold(seeds, 3), [8])

    np.testing.assert_allclose(tf.function(draw, jit_compile=True)(seeds), draw(seeds), atol=1e-5)
