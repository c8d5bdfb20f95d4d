"""Real operators, from a run folder to the C loader."""

import sys

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from stand_in_server import serve

import tfmcgan
from tfmcgan import noise
from tfmcgan.runs import Progress, Run, RunConfig

RNG = np.random.default_rng(0)
CASES = {
    "vectors": (RNG.normal([100, -3], [20, 0.1], (8, 2)), {}),
    "grey": (RNG.random((8, 6, 7, 1)), {"arch": "dcgan"}),
    "colour": (RNG.random((8, 9, 8, 3)), {"arch": "deep", "shortcuts": True}),
}


@pytest.fixture(scope="module", params=CASES)
def saved(request, tmp_path_factory):
    """An operator, some states, its run folder and that folder's export."""
    x, settings = CASES[request.param]
    x, folder = np.float32(x), tmp_path_factory.mktemp(request.param)
    model = tfmcgan.ChainGAN.for_data(x, hidden=8, maps=4, code_size=4, **settings)
    # Unlike those of a rebuilt model, or of the learner.
    model.operator.set_weights([1.25 * weight for weight in model.operator.get_weights()])
    with Run.create(folder / "run", RunConfig("train", {"source": "x"}, {}, model=model.get_config())) as run:
        run.save(model, Progress())
    return model.operator, x, run.folder, tfmcgan.export(run.folder, folder / "model")


def test_every_way_to_load_gives_the_operator_s_samples(saved):
    operator, _, *paths = saved
    for path in paths:
        np.testing.assert_allclose(tfmcgan.load(path).sample(5, 3), operator.sample(5, 3), rtol=1e-4)


def test_the_export_holds_the_operator_s_weights_and_no_others(saved):
    operator, *_, version = saved
    stored = tf.train.list_variables(str(version / "variables" / "variables"))
    # Training folds these into each normalisation's scale and shift.
    unread = [w for w in operator.weights if "normalise" in w.path and w.name in ("gain", "bias")]
    expected = operator.count_params() - sum(np.prod(weight.shape) for weight in unread)
    assert sum(np.prod(shape) for _, shape in stored if shape) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="loads the Linux wheel's C library")
def test_the_server_does_what_the_operator_does_whatever_else_is_in_the_batch(saved):
    operator, x, _, version = saved
    expected = operator(x[:2], noise.fold([4, 5], 0))
    # The seeds that Python gives its rows.
    seeds, known = (
        tf.cast(noise.row_seeds(0, 3), tf.int64),
        np.random.default_rng(0).random(x[:3].shape) < 0.5,
    )
    with serve(version) as server:
        filled = server("inpaint", x=x[:3], mask=known, seed=seeds.numpy(), steps=[3, 3, 5])
        moved = server(x=[*x[:3], x[3] * np.nan], seed=[4, 5, 6, 7], steps=[1, 1, 3, 1])
    np.testing.assert_allclose(moved[:2], expected, rtol=1e-4)
    assert np.isfinite(moved[2]).all()
    np.testing.assert_allclose(filled[:2], tfmcgan.load(version).inpaint(x[:2], known[:2], 3), rtol=1e-3)


@pytest.mark.filterwarnings("ignore:supplied `TransitionKernel` is not calibrated")
def test_tfp_moves_the_operator_s_chains_at_every_step(saved):
    operator, x, *_ = saved
    states = tfp.mcmc.sample_chain(2, x, kernel=tfmcgan.as_tfp_kernel(operator), trace_fn=None, seed=(0, 1))
    assert states.shape == (2, *x.shape)
    assert np.isfinite(states).all()
    assert np.mean(states[0] != states[1]) > 0.5
