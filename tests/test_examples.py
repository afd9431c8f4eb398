"""Every script in examples/ runs, with its own assertions, and draws a figure that the manual shows."""

import io
import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted(ROOT.glob("examples/*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_it_draws_one_figure(script, monkeypatch):
    pyplot.switch_backend("Agg")
    pyplot.close("all")
    monkeypatch.setattr(pyplot, "show", lambda: pyplot.savefig(io.BytesIO(), dpi=30))
    runpy.run_path(str(script))
    assert len(pyplot.get_fignums()) == 1
    assert all(ax.has_data() for ax in pyplot.gcf().axes)
    pyplot.close("all")


def test_scripts_figures_and_pages_agree():
    text = "".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    figures = {figure.stem for figure in ROOT.glob("docs/figures/*.png")}
    drawn = {"explorer", "explorer_regression", "explorer_representer", *(path.stem for path in SCRIPTS)}
    assert figures == set(re.findall(r"figures/(\w+)\.png", text)) == drawn


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+)\.md", (ROOT / "README.md").read_text("utf-8")))
    assert listed == {page.stem for page in ROOT.glob("docs/*.md")}
