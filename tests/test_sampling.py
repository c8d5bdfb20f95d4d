"""The NumPy interface of a loaded chain."""

import numpy as np
import pytest
import toy_kernels
from toy_kernels import KEPT

import tfmcgan
from tfmcgan.errors import UserError

SHAPE = (4, 6, 3)
IMAGES = np.random.default_rng(0).integers(256, size=(5, *SHAPE), dtype=np.uint8)


@pytest.fixture(scope="module")
def vectors():
    return toy_kernels.autoregression()


@pytest.fixture(scope="module")
def colour():
    return toy_kernels.network(SHAPE)


def test_samples_have_the_closed_form_law_and_differ_between_blocks(vectors):
    x = vectors.sample(30_000, steps=2)
    np.testing.assert_allclose(x.mean(0), 5 * KEPT**2, atol=4 / np.sqrt(len(x)))
    np.testing.assert_allclose(np.cov(x.T), np.eye(3), atol=4 * np.sqrt(2 / len(x)))
    assert len(np.unique(x, axis=0)) == len(x)


def test_a_chain_depends_only_on_the_seed_and_its_row(vectors):
    many = vectors.sample(10_005, 3, seed=4)
    np.testing.assert_allclose(vectors.sample(10_002, 3, seed=4), many[:-3], atol=1e-5)
    assert (vectors.sample(5, 3, seed=5) != many[:5]).all()


def test_a_trace_and_a_continued_run_follow_the_same_chain(vectors):
    trace = vectors.trace(4, [0, 49, 52], seed=2)
    np.testing.assert_array_equal(vectors.sample(4, 52, seed=2), trace[52])
    np.testing.assert_array_equal(vectors.run(trace[0], 52, seed=2), trace[52])
    np.testing.assert_array_equal(vectors.run(trace[49], 3, seed=2, first_step=49), trace[52])


def test_python_has_no_cap_on_steps():
    assert toy_kernels.counter().sample(2, steps=1234)[:, 0].tolist() == [1234, 1234]


def test_bytes_are_read_as_0_to_255(colour):
    np.testing.assert_allclose(colour.run(IMAGES, steps=0), IMAGES / 255, rtol=1e-6)


@pytest.mark.parametrize("shape", [(4, 6), (4, 6, 1), SHAPE, (5, 4, 6), (5, *SHAPE)])
def test_one_mask_may_serve_all_rows_and_channels(colour, shape):
    mask = np.random.default_rng(0).random(shape) < 0.5
    known = np.broadcast_to(mask[..., None] if shape[-1] == 6 else mask, IMAGES.shape)
    x = np.where(known, IMAGES / np.float32(255), np.nan)
    filled = colour.inpaint(x, mask, steps=3)
    np.testing.assert_array_equal(filled == x, known)
    assert ((filled >= 0) & (filled <= 1)).all()


def test_a_chain_with_no_decoder_takes_no_mask(vectors):
    with pytest.raises(UserError, match="takes no mask"):
        vectors.inpaint(np.zeros((2, 3)), [1, 0, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda chain: chain.sample(-1), "number of chains"),
        (lambda chain: chain.sample(2, steps=1.5), "number of steps"),
        (lambda chain: chain.sample(2, seed=2**63), "seed"),
        (lambda chain: chain.trace(2, [1, 5, 3]), "must rise"),
        (lambda chain: chain.trace(2, [1], start=IMAGES[:0]), "no states"),
        (lambda chain: chain.run(IMAGES[0]), r"\(n, 4, 6, 3\), not \(4, 6, 3\)"),
        (lambda chain: chain.run(IMAGES * np.nan), "NaN"),
        (lambda chain: chain.run(IMAGES.astype(np.int64)), "floats in 0..1"),
        (lambda chain: chain.run(IMAGES.astype(np.float32)), "floats in 0..1"),
        (lambda chain: chain.inpaint(IMAGES, np.ones((6, 4))), "does not fit"),
        (lambda chain: chain.inpaint(IMAGES, np.full(SHAPE, np.nan)), "mask holds NaN"),
    ],
)
def test_bad_input_is_refused(colour, call, message):
    with pytest.raises(UserError, match=message):
        call(colour)


def test_the_page_s_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tfmcgan.export(toy_kernels.network(), "mlp")
    (tmp_path / "dcgan").symlink_to("mlp")
    names = {}
    for block in toy_kernels.code_blocks("sampling.md", "python"):
        exec(block, names)
    np.testing.assert_allclose(names["later"], names["chain"].sample(100, 60), atol=1e-5)
    for name in ("filled", "clamped"):
        np.testing.assert_array_equal(names[name][:, :14], names["digits"][:, :14])
    assert names["states"].shape == (20, 100, 28, 28, 1)
