"""What a release stored must open in every later one.

Each folder in `formats/` holds tiny runs as that format's release wrote them, with the samples that they
gave then. Never rewrite one: add a folder for a new format.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tfmcgan import load
from tfmcgan.locations import EXPORT_FORMAT
from tfmcgan.runs import RUN_FORMAT, Run

FORMATS = Path(__file__).parent / "formats"


def test_the_current_formats_have_fixtures():
    assert (FORMATS / f"run{RUN_FORMAT}-export{EXPORT_FORMAT}").is_dir()


@pytest.mark.parametrize("folder", sorted(FORMATS.glob("*/*/")), ids=lambda folder: folder.name)
def test_a_stored_run_and_its_export_give_the_same_samples(folder):
    for model in (folder, folder / "saved_model"):
        np.testing.assert_allclose(load(model).sample(3, 2), np.load(folder / "expected.npy"), atol=1e-4)


@pytest.mark.parametrize("folder", sorted(FORMATS.glob("*/chain/")), ids=lambda folder: folder.parent.name)
def test_a_stored_export_inpaints_and_varies(folder):
    chain, x = load(folder / "saved_model"), np.load(folder / "expected.npy")
    np.testing.assert_array_equal(chain.inpaint(x, np.ones(chain.shape), 2), x)
    assert 0 < np.abs(chain.vary(x, 2) - x).max() <= 1


@pytest.mark.parametrize("folder", sorted(FORMATS.glob("*/*/")), ids=lambda folder: folder.name)
def test_a_stored_run_restores_whole(folder, tmp_path):
    with Run.resume(shutil.copytree(folder, tmp_path / "run")) as run:
        model = run.rebuild_model()
        model.compile()
        run.save(model, run.restore(model))
    with np.load(Run.open(folder).checkpoints()[-1]) as stored, np.load(run.checkpoints()[-1]) as again:
        np.testing.assert_equal(dict(again), dict(stored))
