"""Writing versions, and finding and opening them again."""

import gc
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import toy_kernels

import tfmcgan
from tfmcgan import locations, serving
from tfmcgan.chain import Info
from tfmcgan.errors import UserError
from tfmcgan.sampling import Chain


@pytest.fixture(scope="module")
def chain():
    return toy_kernels.network((6, 8, 1))


@pytest.fixture(scope="module")
def exported(chain, tmp_path_factory):
    return tfmcgan.export(chain, tmp_path_factory.mktemp("models") / "net")


@pytest.fixture
def version(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "net" / "1")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def chain_of(step):
    return Chain(lambda x, _: (step(x), Info()), toy_kernels.counter().start, [2])


def test_an_export_and_its_own_export_give_the_same_samples(chain, version, command):
    assert command("export", "--model", "net", "--out", "deep/copy").stdout == "wrote deep/copy/1\n"
    for model in (version, "deep/copy"):
        np.testing.assert_allclose(tfmcgan.load(model).sample(5, 3), chain.sample(5, 3), atol=1e-6)
    x, known = chain.sample(5, 3), np.eye(6, 8)
    filled = tfmcgan.load("deep/copy").inpaint(x, known, 3)
    np.testing.assert_allclose(filled, chain.inpaint(x, known, 3), atol=1e-5)


def test_a_kernel_outlives_the_chain_that_it_came_from(chain, version):
    kernel = tfmcgan.load(version).kernel
    gc.collect()
    x = tf.zeros([2, *chain.shape])
    expected = tfmcgan.run_chain(chain.kernel, x, 2, seed=0)
    np.testing.assert_allclose(tfmcgan.run_chain(kernel, x, 2, seed=0), expected, atol=1e-6)


def test_versions_count_up_by_number_and_the_newest_is_loaded(version):
    folder = version.parent
    version.rename(folder / "9")
    assert tfmcgan.export(toy_kernels.counter(), folder) == folder / "10"
    assert names(folder) == ["10", "9"]
    assert (tfmcgan.load(folder).shape, tfmcgan.load(folder / "9").shape) == ((2,), (6, 8, 1))


def test_an_interrupted_export_never_shows_a_version(version, monkeypatch):
    def interrupt(*_):
        assert list(locations.versions(version.parent)) == [1]
        raise KeyboardInterrupt

    monkeypatch.setattr(serving, "_write_warm_up", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tfmcgan.export(toy_kernels.counter(), version.parent)
    assert names(version.parent) == ["1"]


def test_two_exports_at_once_both_survive(exported, tmp_path, monkeypatch):
    def overtake(*_):
        monkeypatch.undo()
        shutil.copytree(exported, tmp_path / "1")

    monkeypatch.setattr(serving, "_write_warm_up", overtake)
    assert tfmcgan.export(toy_kernels.counter(), tmp_path) == tmp_path / "2"
    assert tfmcgan.load(tmp_path / "1").shape == (6, 8, 1)


@pytest.mark.parametrize(("source", "kept"), [("mnist", {"source": "mnist"}), ("/home/ada/scans", None)])
def test_an_export_names_only_public_data(tmp_path, source, kept):
    version = tfmcgan.export(toy_kernels.autoregression(data_options={"source": source}), tmp_path)
    assert tfmcgan.load(version).data_options == kept


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x: x * np.nan, "only NaN"),
        (lambda x: x + tf.random.normal(tf.shape(x)), "RandomStandardNormal"),
        (tf.function(lambda x: x + 1, jit_compile=True, autograph=False), "jit_compile"),
    ],
)
def test_what_could_not_be_served_is_not_exported(tmp_path, step, message):
    with pytest.raises(UserError, match=message):
        tfmcgan.export(chain_of(step), tmp_path)
    assert names(tmp_path) == []


@pytest.mark.parametrize("operation", ["WriteFile", "ReadFile"])
def test_a_model_that_touches_files_is_not_opened(tmp_path, monkeypatch, operation):
    note = str(tmp_path / "note.txt")

    def step(x):
        touch = tf.io.write_file(note, "1") if operation == "WriteFile" else tf.io.read_file(note)
        with tf.control_dependencies([touch]):
            return x + 1

    module = tf.Module()
    module.functions = chain_of(step).serving_signatures()
    tf.saved_model.save(module, tmp_path / "model")
    (tmp_path / "model" / "assets.extra").mkdir()
    (tmp_path / "model" / locations.EXPORT_NOTE).write_text('{"format": 1}')
    with pytest.raises(UserError, match=f"more than arithmetic: {operation}"):
        tfmcgan.load(tmp_path / "model")
    assert names(tmp_path) == ["model"]


@pytest.mark.parametrize("kept", [0, 0.5, None])
@pytest.mark.parametrize(
    "name",
    [
        "saved_model.pb",
        "variables/variables.index",
        "variables/variables.data-00000-of-00001",
        "assets.extra/tfmcgan.json",
    ],
)
def test_a_truncated_or_missing_file_gets_one_line(version, refused, name, kept):
    content = (version / name).read_bytes()
    (version / name).unlink()
    if kept is not None:
        (version / name).write_bytes(content[: int(kept * len(content))])
    line = refused("sample", "--model", "net", "--out", "x.npy")
    assert "net" in line
    assert any(words in line for words in ("damaged", "incomplete", "has no"))


def test_a_truncated_fingerprint_gets_one_line(version, refused):
    (version / "fingerprint.pb").write_bytes((version / "fingerprint.pb").read_bytes()[:5])
    assert "damaged" in refused("sample", "--model", "net", "--out", "x.npy")


def test_an_older_version_does_not_stand_in_for_a_damaged_one(version):
    (version.parent / "9").mkdir()
    with pytest.raises(UserError, match="9 is incomplete"):
        tfmcgan.load(version.parent)


@pytest.mark.parametrize("data", ["x", {"source": "private.npy"}, {"source": "mnist", "data_dir": "."}])
def test_an_export_cannot_point_at_local_data(version, data):
    (version / locations.EXPORT_NOTE).write_text(json.dumps({"format": 1, "data": data}))
    assert tfmcgan.load(version).data_options is None


def test_a_newer_format_asks_for_an_upgrade(version):
    (version / locations.EXPORT_NOTE).write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match="upgrade tfmcgan"):
        tfmcgan.load(version)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "net"], "--out is required"),
        (["--model", "nett", "--out", "copy"], "no model at nett"),
        (["--model", ".", "--out", "copy"], "neither a run folder nor a SavedModel"),
        (["--model", "net", "--out", "net/1"], "is one version"),
        (["--model", "net", "--out", "net/1/saved_model.pb/copy"], "is a file"),
    ],
)
def test_bad_export_flags_get_one_line(version, refused, flags, message):
    assert message in refused("export", *flags)


@pytest.mark.parametrize("home", [".", "tfmcgan"], ids=["checkout", "wheel"])
def test_a_shipped_name_is_found_unless_a_model_of_that_name_is_nearer(exported, tmp_path, monkeypatch, home):
    shipped = shutil.copytree(exported, tmp_path / home / "saved_models" / "conv" / "1")
    monkeypatch.setattr(locations, "__file__", str(tmp_path / "tfmcgan" / "locations.py"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conv").mkdir()
    assert locations.locate("conv") == shipped
    own = shutil.copytree(exported, tmp_path / "conv" / "1")
    assert locations.locate("conv").samefile(own)


def test_a_model_without_a_transition_only_samples(tmp_path):
    model = tfmcgan.load(tfmcgan.export(toy_kernels.OneShot(), tmp_path))
    x = model.sample(10_000)
    assert x.std() == pytest.approx(1, abs=4 / np.sqrt(2 * x.size))
    with pytest.raises(UserError, match="no chain"):
        model.run(x)
