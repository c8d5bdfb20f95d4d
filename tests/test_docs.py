"""The manual's examples and links. Pages that need a server or a long fit are run beside their feature."""

import re

import pytest
from toy_kernels import ROOT, code_blocks

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("saved_models/**/*.md"))]


@pytest.mark.parametrize("page", ["api.md", "evaluation.md", "own-data.md", "training.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in code_blocks(page, "python"):
        exec(block, names)
    assert "tfmcgan" in names


def test_the_readme_s_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (block,) = code_blocks("../README.md", "python")
    exec(block.replace("epochs=10", "epochs=1, steps_per_epoch=2"), names := {})
    assert names["digits"].shape == (100, 28, 28, 1)
    assert (tmp_path / "exports/digits/1/saved_model.pb").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub("```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
