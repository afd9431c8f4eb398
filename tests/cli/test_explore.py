import os
import queue
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest


@pytest.fixture
def served(monkeypatch):
    """The scenes that the command would have served."""
    scenes = []
    monkeypatch.setattr("mercer.explorer.serve", lambda given, port, ready: scenes.extend(given))
    return scenes


def test_with_no_file_it_serves_the_lessons(run, served):
    run("explore")
    assert len(served) == 6


def test_the_secret_stays_off_the_browsers_command_line(run, monkeypatch):
    address, opened, pages = "http://127.0.0.1:8000/0123abcd/", queue.Queue(), []

    def serve(scenes, port, ready):
        ready(address)
        argument = opened.get(timeout=60)
        assert "0123abcd" not in argument
        pages.append(page := Path(url2pathname(urlsplit(argument).path)))
        assert f"url={address}" in page.read_text()
        assert os.name != "posix" or not (page.stat().st_mode | page.parent.stat().st_mode) & 0o077

    monkeypatch.setattr("webbrowser.open", opened.put)
    monkeypatch.setattr("mercer.explorer.serve", serve)
    assert address in run("explore").out
    assert not pages[0].parent.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are any bytes")
def test_a_file_whose_name_is_not_unicode(run, served, rings):
    shutil.copy("train.svm", name := os.fsdecode(b"caf\xe9.svm"))
    run(f"explore {name}")
    assert served[0].title == "caf?.svm"


def test_a_table(run, served, customers):
    result = run("explore train.csv --target churned --features age,Income")
    complete = customers[0].dropna()
    assert "left out 18 rows" in result.err
    assert (served[0].classes, served[0].axes[1]) == (["no", "yes"], "income (standardised)")
    assert np.corrcoef(served[0].setting.X[:, 1], complete["income"])[0, 1] > 0.99999
    assert (served[0].setting.y == (complete["churned"] == "yes")).all()


def test_a_libsvm_file(run, served, rings):
    run("explore train.svm --features 2,0")
    assert served[0].classes == ["-1", "1"]
    assert np.corrcoef(served[0].setting.X[:, 0], rings[0][:, 2])[0, 1] > 0.99999


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--target churned", 2, "Name one"),
        ("train.csv -t churned --features age", 2, "two different columns"),
        ("train.csv -t churned --features age,plan", 1, "not a column of numbers"),
        ("train.csv -t churned --features age,height", 1, "height"),
        ("train.csv -t age", 1, "2 to 7 classes"),
        ("train.svm --features 0,9", 2, "from 0 to 2"),
    ],
)
def test_what_cannot_be_explored(run, served, customers, rings, flags, status, message):
    assert message in run(f"explore {flags}", status).err
