"""Lets MkDocs build pages that are written for GitHub: the README, links to scripts, and formulas.

Formulas become MathML here, so a reader's browser loads no script or font for them.
"""

import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
# Code comes first among the alternatives, so that what looks like a formula inside it is left alone.
FORMULA = re.compile(r"^```math\n(?P<block>.*?)^```|^```.*?^```|\$`(?P<inline>[^`]+)`\$|`[^`\n]+`", re.M | re.S)


def on_files(files, config):
    def from_root(name):
        return (ROOT / name).read_text("utf-8").replace("](docs/", "](").replace("](LICENSE)", "](LICENSE.md)")

    pages = {
        "index.md": from_root("README.md"),
        "CHANGELOG.md": from_root("CHANGELOG.md"),
        "CONTRIBUTING.md": from_root("CONTRIBUTING.md"),
        "LICENSE.md": f"# Licence\n\n```text\n{(ROOT / 'LICENSE').read_text('utf-8')}```\n",
        "icon.svg": (ROOT / "src/mercer/explorer/static/icon.svg").read_text("utf-8"),
    }
    for script in ROOT.glob("examples/*.py"):
        pages[f"examples/{script.stem}.md"] = (
            f"# examples/{script.name}\n\n![What the script draws](../figures/{script.stem}.png)\n\n"
            f"```python\n{script.read_text('utf-8')}```\n"
        )
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))


def on_page_markdown(markdown, page, **_):
    page.formulas = []

    def set_aside(found):
        if not (latex := found["block"] or found["inline"]):
            return found[0]
        page.formulas.append(convert(latex.strip(), display="block" if found["block"] else "inline"))
        return f"<span data-formula={len(page.formulas) - 1}></span>"

    return FORMULA.sub(set_aside, re.sub(r"\]\(\.\./(examples/\w+|CONTRIBUTING)\.(py|md)\)", r"](\1.md)", markdown))


def on_page_content(html, page, **_):
    """After Markdown has run, for it would take the signs in a formula for its own."""
    return re.sub(r"<span data-formula=(\d+)></span>", lambda found: page.formulas[int(found[1])], html)
