"""Every example in the manual runs: its Python blocks, and its console blocks with the output that they show.

The blocks of one page run in order, and share a namespace and a folder.
"""

import os
import re
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest
from registered import forgetting_names

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"\d+\.?\d*")
MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
PAGES = [page for page in MANUAL if BLOCK.search(page.read_text("utf-8"))]


def agree(shown, printed):
    """Whether two lines have the same words, and the same numbers up to what another processor may change."""
    words = [NUMBER.sub("0", line).split() for line in (shown, printed)]
    numbers = [[float(number) for number in NUMBER.findall(line)] for line in (shown, printed)]
    return words[0] == words[1] and numbers[0] == pytest.approx(numbers[1], rel=0.03, abs=0.01)


def run_console(block):
    """Run the command on the first line, which must print the other lines in order. `...` stands for any lines."""
    command, *shown = block.removeprefix("$ ").splitlines()
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(command, shell=True, env=os.environ | {"PATH": path}, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    printed = iter(done.stdout.splitlines())
    for line in shown:
        assert line == "..." or any(agree(line, other) for other in printed), f"{line!r} is not in:\n{done.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "example"}
    with forgetting_names():
        for language, block in BLOCK.findall(page.read_text("utf-8")):
            if language == "console":
                run_console(block)
            else:
                exec(compile(block, str(page), "exec"), namespace)


def test_install_commands_name_the_clone_and_its_extras():
    """The bare name `mercer` does not install this project."""
    text = "".join(page.read_text("utf-8") for page in MANUAL)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    assert not re.search(r"pip install (-\S+ )*['\"]?mercer\b(?!-)", text)
    assert {name for names in re.findall(r'"\.\[(.*?)\]"', text) for name in names.split(",")} <= set(extras)
