"""What a client of TF Serving may rely on, checked through the C loader."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import toy_kernels
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_in_server import serve
from tensorflow_serving.apis import prediction_log_pb2

import tfmcgan
from tfmcgan.signatures import MAX_STEPS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="loads the Linux wheel's C library")
SHAPE = (28, 28, 1)
IMAGES = np.random.default_rng(0).random((6, *SHAPE), np.float32)
MASKS = np.float32(np.random.default_rng(1).random(IMAGES.shape) < 0.5)


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    return tfmcgan.export(toy_kernels.network(), tmp_path_factory.mktemp("models") / "mlp")


@pytest.fixture(scope="module")
def server(version):
    with serve(version) as server:
        yield server


def inputs_of(server, signature, seed, steps):
    rows = len(seed)
    known = {"x": IMAGES[:rows], "mask": MASKS[:rows], "seed": np.array(seed), "steps": np.array(steps)}
    return {name: known[name].copy() for name in server.signatures[signature].inputs}


def test_every_input_and_output_has_a_batch_dimension(server):
    def describe(tensors):
        return {name: (t.dtype, [d.size for d in t.tensor_shape.dim]) for name, t in tensors.items()}

    image, counts = (tf.float32, [-1, *SHAPE]), {"seed": (tf.int64, [-1]), "steps": (tf.int32, [-1])}
    served = {name: s for name, s in server.signatures.items() if not name.startswith("__saved_model")}
    assert {name: describe(s.inputs) for name, s in served.items()} == {
        "serving_default": {"x": image, **counts},
        "sample": counts,
        "inpaint": {"x": image, "mask": image, **counts},
    }
    assert all(describe(s.outputs) == {"x": image} for s in served.values())


def test_each_row_takes_its_own_number_of_steps(tmp_path):
    steps = [3, 0, MAX_STEPS, 3, 1]
    with serve(tfmcgan.export(toy_kernels.counter(), tmp_path)) as server:
        assert server("sample", seed=range(5), steps=steps)[:, 0].tolist() == steps
        assert server(x=np.full((5, 2), 10), seed=range(5), steps=steps)[:, 1].tolist() == [
            10 + count for count in steps
        ]


@pytest.mark.parametrize("signature", ["serving_default", "sample", "inpaint"])
@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(rows=st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.integers(0, 4)), min_size=2, max_size=6))
def test_a_row_is_the_same_alone_and_in_any_batch(server, signature, rows):
    inputs = inputs_of(server, signature, *zip(*rows, strict=True))
    together = server(signature, **inputs)
    assert np.isfinite(together).all()
    np.testing.assert_array_equal(server(signature, **inputs), together)
    for row, expected in enumerate(together):
        alone = server(signature, **{name: values[row : row + 1] for name, values in inputs.items()})
        np.testing.assert_allclose(alone[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("signature", "name", "value"),
    [
        ("serving_default", "x", np.nan),
        ("serving_default", "x", -np.inf),
        ("serving_default", "steps", -1),
        ("serving_default", "steps", MAX_STEPS + 1),
        # It would take days if it ran.
        ("sample", "steps", 2**31 - 1),
        ("inpaint", "steps", 2**31 - 1),
        ("inpaint", "mask", np.nan),
        ("inpaint", "x", np.nan),
    ],
)
def test_a_bad_row_is_all_nan_and_harms_no_other(server, signature, name, value):
    inputs = inputs_of(server, signature, [5, 6, 7], [2, 2, 2])
    sound = server(signature, **inputs)
    inputs[name].reshape(3, -1)[1, MASKS[1].argmax() if inputs[name].ndim > 1 else 0] = value
    result = server(signature, **inputs)
    assert np.isnan(result[1]).all()
    np.testing.assert_allclose(result[::2], sound[::2], atol=1e-5, equal_nan=False)
    assert np.isnan(server(signature, **{key: values[1:2] for key, values in inputs.items()})).all()


def test_an_empty_batch_gets_an_empty_answer(server):
    assert server("sample", seed=[], steps=[]).shape == (0, *SHAPE)


@pytest.mark.parametrize(
    "wrong", [{"seed": [1]}, {"steps": [1]}, {"x": np.zeros((2, 14, 56, 1))}, {"x": np.zeros((2, 784))}]
)
def test_inputs_that_do_not_fit_are_an_error(server, wrong):
    with pytest.raises(RuntimeError, match=r"the inputs must be x \[n, 28, 28, 1\], seed \[n\], steps \[n\]"):
        server(**inputs_of(server, "serving_default", [1, 2], [1, 1]) | wrong)


def test_sample_is_a_draw_from_the_start_and_then_the_chain(server):
    seed = [1, 2, 3]
    start = server("sample", seed=seed, steps=[0] * 3)
    assert start.std() == pytest.approx(0.3, abs=4 * 0.3 / np.sqrt(2 * start.size))
    moved = server(x=start, seed=seed, steps=[2] * 3)
    np.testing.assert_allclose(server("sample", seed=seed, steps=[2] * 3), moved, atol=1e-5)


def test_inpainting_keeps_what_is_known_and_never_reads_the_rest(server):
    inputs, known = inputs_of(server, "inpaint", range(6), range(6)), MASKS == 1
    filled = server("inpaint", **inputs)
    np.testing.assert_array_equal(filled[known], IMAGES[known])
    assert (filled[~known] != IMAGES[~known]).all()
    inputs["x"][~known] = np.nan
    np.testing.assert_array_equal(server("inpaint", **inputs), filled)


def test_consecutive_seeds_give_independent_chains_and_a_new_seed_continues_one(tmp_path):
    count = 20_000
    seeds, steps = np.arange(count) << 32, np.ones(count)
    with serve(tfmcgan.export(toy_kernels.autoregression(), tmp_path)) as server:
        neighbours = server("sample", seed=np.arange(count), steps=3 * steps)[:, 0]
        x = server("sample", seed=seeds, steps=steps)
        for request in range(1, 25):
            x = server(x=x, seed=seeds + request, steps=steps)
    assert abs(np.corrcoef(neighbours[1:], neighbours[:-1])[0, 1]) < 4 / np.sqrt(count)
    # The same noise in every request would give a variance of 4.
    assert x.var() == pytest.approx(1, abs=4 * np.sqrt(2 / x.size))


def warm_up(server, version):
    records = tf.data.TFRecordDataset(str(version / "assets.extra" / "tf_serving_warmup_requests"))
    requests = [prediction_log_pb2.PredictionLog.FromString(r.numpy()).predict_log.request for r in records]
    return {r.model_spec.signature_name: tf.make_ndarray(server.Predict(r).outputs["x"]) for r in requests}


def test_the_warm_up_requests_run_every_signature(server, version):
    results = warm_up(server, version)
    assert set(results) == {"serving_default", "sample", "inpaint"}
    assert all(np.isfinite(x).all() for x in results.values())


@pytest.mark.parametrize(
    "shipped", sorted(toy_kernels.ROOT.glob("saved_models/*/1")), ids=lambda path: path.parent.name
)
def test_a_shipped_model_serves_what_python_computes(shipped):
    kernel = tfmcgan.load(shipped.parent.name).kernel
    with serve(shipped) as server:
        assert all(np.isfinite(x).all() for x in warm_up(server, shipped).values())
        x = server("sample", seed=range(6), steps=[20] * 6)
        moved = server(x=x, seed=range(6), steps=[1] * 6)
        alone = server(x=x[:1], seed=[0], steps=[1])
    assert 0 <= x.min() < 0.1 < 0.9 < x.max() <= 1
    np.testing.assert_allclose(moved, tfmcgan.run_chain(kernel, x, 1, np.arange(6)), atol=1e-4)
    np.testing.assert_allclose(moved[:1], alone, atol=1e-4)


@pytest.fixture
def pointed_here(server, monkeypatch):
    """Turn the page's addresses into those of this test's own server."""
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")
    with server.grpc_address() as grpc, server.rest_address() as rest:

        def point(code):
            code = code.replace("localhost:8500", grpc).replace("localhost:8501", rest)
            assert "localhost" not in code
            return code

        yield point


def test_the_page_s_curl_line(server, pointed_here):
    (line,) = [block for block in toy_kernels.code_blocks("serving.md", "sh") if block.startswith("curl")]
    reply = subprocess.run(pointed_here(line), shell=True, capture_output=True, check=True)
    expected = server("sample", seed=[1, 2], steps=[50, 50])
    np.testing.assert_array_equal(json.loads(reply.stdout)["outputs"], expected)


def test_the_page_s_clients(server, version, pointed_here, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "saved_models").symlink_to(version.parents[1])
    names = {}
    for block in toy_kernels.code_blocks("serving.md", "python"):
        exec(pointed_here(block), names)
    expected = server("sample", seed=[1, 2], steps=[50, 50])
    np.testing.assert_array_equal(names["digits"], expected)
    np.testing.assert_allclose(names["loaded_digits"], expected, atol=1e-5)
    np.testing.assert_array_equal(names["filled"][:, :14], names["x"][:, :14])
    assert (names["filled"][:, 14:] != names["x"][:, 14:]).any()


def test_the_page_s_docker_line_names_the_batching_config(version):
    (line,) = [block for block in toy_kernels.code_blocks("serving.md", "sh") if block.startswith("docker")]
    config = line.split("--batching_parameters_file=/models/")[1].strip()
    assert "max_batch_size" in (version.parents[1] / config).read_text()
