import dataclasses
import json
from html.parser import HTMLParser

import numpy as np
import pytest
import toy_chains as toy

import tfmcgan
from tfmcgan.errors import UserError
from tfmcgan.evaluation import summary

QUICK = {"steps": 1000, "chains": 300}
WORLD = toy.Squares()
MARKUP = '<script>alert("x")</script>'


@pytest.fixture(scope="module")
def data():
    return WORLD.data(1800, names=[MARKUP, r"$\nonsense$", "猫", "d"])


@pytest.fixture(scope="module")
def healthy(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    (out / "notes.txt").write_text("mine")
    chain = toy.Healthy(WORLD, data)
    chain.name = MARKUP
    return tfmcgan.evaluate(chain, data, out, **QUICK), out


def diagnosis(chain, data, **options):
    return tfmcgan.evaluate(chain, data, **QUICK | options)["verdict"]["diagnosis"]


def test_an_exact_chain_passes_with_its_known_figures(healthy):
    result, _ = healthy
    assert (result["verdict"]["passed"], result["verdict"]["diagnosis"]) == (True, "healthy")
    # Each column rests on 375 moves, so an entry's standard error is at most 0.026.
    np.testing.assert_allclose(result["transitions"]["matrix"], np.eye(4) / 2 + 1 / 8, atol=4 * 0.026)
    assert result["transitions"]["second_eigenvalue"] == pytest.approx(0.5, abs=4 * 0.026)
    # An autoregression with ρ = ½ gives (1 − ρ) / (1 + ρ) effective samples a step.
    assert result["mixing"]["effective_samples_per_step"] == pytest.approx(1 / 3, rel=0.25)
    assert result["copying"]["novelty"] == pytest.approx(1, abs=0.05)
    assert result["convergence"]["step"] <= 5
    assert result["single_chain"]["visited"] == 4


@pytest.mark.parametrize(
    ("operator", "expected"),
    [
        (toy.Identity, "stuck"),
        (toy.Constant, "collapsed"),
        (toy.Replay, "memorises"),
        (toy.NoisyReplay, "memorises"),
        (toy.DropsClass, "drops_classes"),
        (toy.Drifts, "drifts"),
        (toy.Explodes, "diverges"),
        (toy.Noise, "poor_samples"),
    ],
)
def test_each_broken_operator_gets_its_diagnosis(data, operator, expected):
    result = tfmcgan.evaluate(operator(WORLD, data), data, **QUICK)
    assert (result["verdict"]["passed"], result["verdict"]["diagnosis"]) == (False, expected)
    assert result["classes"]["missing"] == ["d"] or operator is not toy.DropsClass
    assert result["convergence"]["drift_step"] == 1000 or operator is not toy.Drifts
    json.dumps(result, allow_nan=False)


def test_an_ordinary_gan_is_named(data):
    assert diagnosis(toy.Healthy(WORLD, data, keep=0), data, steps=50) == "ignores_input"


def test_slow_mixing_is_not_taken_for_drift(data):
    result = tfmcgan.evaluate(toy.Healthy(WORLD, data, keep=0.998), data, **QUICK)
    assert [check["fault"] for check in result["verdict"]["checks"] if not check["passed"]] == ["slow_mixing"]


def test_summary_has_the_known_figures(data):
    result = summary(toy.Healthy(WORLD, data, keep=0.8), data, steps=(5, 0), chains=4000)
    assert result["distance"][0] > 10 * result["distance"][1]
    assert result["second_eigenvalue"] == pytest.approx(0.8, abs=4 * 0.012)
    np.testing.assert_allclose(result["class_shares"], 0.25, atol=0.05)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text.append(text)


def test_the_report_is_self_contained_and_names_stay_text(healthy):
    result, out = healthy
    assert json.loads((out / "metrics.json").read_text()) == result
    page = Page(out / "report.html")
    assert "script" not in page.tags
    assert page.text.count(MARKUP) == 2
    assert page.addresses
    assert all(address.startswith("data:image/") for address in page.addresses)


def test_only_an_earlier_evaluation_is_replaced(data, healthy, tmp_path):
    _, out = healthy
    for name in ("metrics.json", "report.html", "notes.txt"):
        (tmp_path / name).write_bytes((out / name).read_bytes())
    tfmcgan.evaluate(toy.Constant(WORLD, data), data, tmp_path, steps=50, chains=30)
    assert "Failed. The chain collapses" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "notes.txt").read_text() == "mine"
    (tmp_path / "metrics.json").write_text("{}")
    with pytest.raises(UserError, match="not from an earlier evaluation"):
        tfmcgan.evaluate(toy.Constant(WORLD, data), data, tmp_path)
    assert (tmp_path / "metrics.json").read_text() == "{}"


@pytest.mark.parametrize("world", [toy.ColourSquares(), toy.Blobs()], ids=["colour", "vectors"])
def test_a_few_hundred_examples_without_labels(world, tmp_path):
    data = world.data(300, labelled=False)
    result = tfmcgan.evaluate(toy.Healthy(world, data), data, tmp_path, **QUICK)
    assert result["verdict"]["diagnosis"] == "healthy"
    assert (result["classes"], result["transitions"], result["setting"]["samples"]) == (None, None, 100)
    for operator, expected in {
        toy.Noise: "poor_samples",
        toy.DropsClass: "drops_modes",
        toy.Replay: "memorises",
        toy.Drifts: "drifts",
    }.items():
        assert diagnosis(operator(world, data), data) == expected


def test_the_data_defaults_to_what_the_model_was_trained_on(tmp_path):
    world = toy.Blobs()
    data = world.data(90, labelled=False)
    np.save(tmp_path / "blobs.npy", data.values)
    chain = toy.Healthy(world, data)
    chain.data_options = {"source": str(tmp_path / "blobs.npy")}
    assert tfmcgan.evaluate(chain, steps=50)["setting"]["examples"] == 90


def test_a_handful_of_examples_gives_a_report_but_no_pass(tmp_path):
    data = WORLD.data(12, labelled=False)
    verdict = tfmcgan.evaluate(toy.Healthy(WORLD, data), data, tmp_path, steps=100)["verdict"]
    assert (verdict["passed"], verdict["outcome"]) == (False, "Inconclusive")


def test_labelled_vectors_with_a_test_split():
    world = toy.Blobs()
    data = dataclasses.replace(world.data(600), test=world.data(250))
    result = tfmcgan.evaluate(toy.DropsClass(world, data), data, steps=50)
    assert (result["verdict"]["diagnosis"], result["setting"]["samples"]) == ("drops_classes", 250)


def test_unusable_data_is_refused(data):
    chain = toy.Healthy(WORLD, data)
    for wrong, cause in [
        (None, "does not record"),
        (toy.Blobs().data(100), r"shape \(8, 8, 1\)"),
        (np.zeros((40, 9, 9), np.uint8), "--image_size 8x8"),
        (WORLD.data(11), "at least 12 examples"),
        (np.ones((40, 8, 8), np.uint8), "are the same"),
    ]:
        with pytest.raises(UserError, match=cause):
            tfmcgan.evaluate(chain, wrong)
