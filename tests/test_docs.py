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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub("```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
