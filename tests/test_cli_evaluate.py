import json
import sys

import numpy as np
import pytest
import tensorflow as tf

import tfmcgan
from tfmcgan import noise
from tfmcgan.chain import Info
from tfmcgan.errors import UserError
from tfmcgan.sampling import Chain


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """An exported autoregression, with the standard normal data that is its stationary law beside it."""
    folder = tmp_path_factory.mktemp("model")
    np.save(folder / "normal.npy", np.random.default_rng(0).normal(size=(900, 2)))
    chain = Chain(
        lambda x, seed: (0.6 * x + 0.8 * noise.normal(seed, [2]), Info()),
        lambda seed: 5 + tf.zeros_like(noise.normal(seed, [2])),
        [2],
    )
    tfmcgan.export(chain, folder)
    return folder


def test_an_export_passes_on_its_own_data_and_fails_on_other_data(command, model, tmp_path):
    data = model / "normal.npy"
    result = command("evaluate", "--model", model, "--data", data, "--out", "new/report", "--steps", 200)
    assert (result.returncode, result.stderr) == (0, "")
    assert "Passed. The chain converges and mixes." in result.stdout
    metrics = json.loads((tmp_path / "new/report/metrics.json").read_text())
    # E(x′ − x)² = 2(1 − ρ), and the same noise leaves ρ times the inputs' difference.
    assert metrics["mixing"]["step_size"] == pytest.approx(0.4, rel=0.25)
    assert metrics["mixing"]["input_dependence"] == pytest.approx(0.36, rel=0.25)
    # The mean is 5 × 0.6ᵗ: 0.39 at step 5, and 0.03 at step 10.
    assert metrics["convergence"]["step"] == 10

    np.save(tmp_path / "other.npy", np.random.default_rng(0).normal(3, size=(900, 2)))
    result = command("evaluate", "--model", model, "--data", "other.npy", "--out", "other", "--steps", 50)
    assert "Failed. The samples are far from the data." in result.stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--out", "mine/report.html/deeper"], "is a file"),
        (["--out", "mine"], "not from an earlier evaluation"),
        (["--out", "new", "--steps", 3], "--steps"),
        (["--out", "new", "--data", "absent"], "no such file"),
        (["--out", "new"], "does not record its training data"),
        ([], "--out is required"),
    ],
)
def test_bad_flags_get_one_line_and_change_nothing(refused, model, tmp_path, flags, cause):
    page = tmp_path / "mine" / "report.html"
    page.parent.mkdir()
    page.write_text("my own page")
    assert cause in refused("evaluate", "--model", model, *flags)
    assert set(tmp_path.rglob("*")) == {page.parent, page}
    assert page.read_text() == "my own page"


def test_pretrained_features_need_images_and_their_extra(monkeypatch):
    from tfmcgan.features import pretrained

    with pytest.raises(UserError, match="are for images"):
        pretrained("dinov2", (2,))
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(UserError, match=r"\[pretrained\]"):
        pretrained("resnet18", (8, 8, 3))
