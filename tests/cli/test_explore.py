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

    def serve(lessons, port, ready, dataset):
        scenes.extend([dataset.scene(), *lessons] if dataset else lessons)

    monkeypatch.setattr("mercer.explorer.serve", serve)
    return scenes


def test_with_no_file_it_serves_the_lessons(run, served):
    run("explore")
    assert len(served) == 8


def test_the_secret_stays_off_the_browsers_command_line(run, monkeypatch):
    address, opened, pages = "http://127.0.0.1:8000/0123abcd/", queue.Queue(), []

    def serve(scenes, port, ready, dataset):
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
    run("explore train.csv --target churned --features age,Income")
    complete = customers[0].dropna()
    assert "18 with a missing cell" in served[0].note
    assert (served[0].setting.classes, served[0].setting.axes) == (["no", "yes"], ("age", "income"))
    assert [point[1] for point in served[0].setting.points] == complete["income"].tolist()
    assert (served[0].setting.y == (complete["churned"] == "yes")).all()


def test_a_libsvm_file(run, served, rings):
    run("explore train.svm --features 2,0")
    assert served[0].setting.classes == ["-1", "1"]
    assert np.corrcoef(served[0].setting.X[:, 0], rings[0][:, 2])[0, 1] > 0.99999


@pytest.mark.parametrize("name", ["id", "passenger", "n", ""])
def test_an_id_is_no_axis_whatever_its_name(run, served, name):
    rows = [f"{k + 1},{k // 20 + k % 7 / 5},{k * 3 % 11 / 2},{'ab'[k // 20]}" for k in range(40)]
    Path("a.csv").write_text("\n".join([f"{name},u,v,label", *rows]))
    assert not run("explore a.csv").err
    assert served[0].setting.axes == ("u", "v")


def test_the_flags_that_messages_advise_are_taken(run, served):
    rows = [
        f"{k},{k % 4},0{k % 9 + 1}/02/2024,{k / 3},{-999 if k < 2 else k % 7 / 2},{k % 5 / 3},00{k % 2}"
        for k in range(30)
    ]
    Path("a.csv").write_text("\n".join(["id,ward,seen,u,v,w,label", *rows, "31,1,01/02/2024,1,1,1,"]))
    run("explore a.csv --drop u --categorical ward --missing -999 --day-first")
    assert (served[0].setting.axes, served[0].setting.classes) == (("v", "w"), ["000", "001"])
    assert "Left out: 1 with no class, 2 with a missing cell" in served[0].note
    served.clear()
    assert "give --keep" in run("explore a.csv --month-first --features id,u", 1).err
    run("explore a.csv --month-first --features id,u --keep id")
    assert served[0].setting.axes == ("id", "u")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--target churned", 2, "Name one"),
        ("train.csv -t churned --features age", 2, "two different columns"),
        ("train.csv -t churned --features age,1", 2, "one column twice"),
        ("train.csv -t churned --drop age,spend", 1, "two columns of numbers"),
        ("train.csv -t churned --features age,plan", 1, "not a column of numbers"),
        ("train.csv -t churned --features age,height", 1, "height"),
        ("train.csv -t age", 1, "2 to 7 classes"),
        ("train.svm --features 0,9", 2, "from 0 to 2"),
    ],
)
def test_what_cannot_be_explored(run, served, customers, rings, flags, status, message):
    assert message in run(f"explore {flags}", status).err
