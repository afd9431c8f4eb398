import re
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def hostile():
    """A class's label, which must stay text."""
    return "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="session")
def address(tmp_path_factory, hostile):
    """`mercer explore` on a file of three classes, in a process of its own."""
    file = tmp_path_factory.mktemp("explorer") / "a&amp;b.csv"
    rows = [f"{k % 3 + k / 40},{k * 7 % 5},{(hostile, 'b', 'c')[k % 3]}" for k in range(30)]
    file.write_text("\n".join(["<i>x</i>,y,label", *rows]))
    command = [sys.executable, "-m", "mercer", "explore", str(file), "--target", "label", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/\w+/", server.stdout.readline())[0]
        finally:
            server.terminate()
