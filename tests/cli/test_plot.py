import sys
from pathlib import Path

import pytest


def drawn(file):
    return Path(file).read_text("utf-8")


def test_a_table(run, customers):
    run("train train.csv --target churned --drop id -o m.mercer")
    run("plot m.mercer train.csv --features age,spend -o a.svg")
    for gid in ("boundary", "margin", "support-on", "class-0", "class-1"):
        assert f'id="{gid}"' in drawn("a.svg")
    assert "<!-- spend -->" in drawn("a.svg")
    run("plot m.mercer test.csv --kind margins -o b.svg")
    assert "<!-- functional margin -->" in drawn("b.svg")
    assert "no feature 'height'" in run("plot m.mercer train.csv --features height -o c.png", status=1).err
    assert not Path("c.png").exists()


def test_a_regression(run, customers):
    run("train train.csv --target spend --drop id,churned -o m.mercer")
    run("plot m.mercer train.csv --features age -o a.svg")
    assert 'id="tube"' in drawn("a.svg")


def test_a_libsvm_file(run, rings):
    run("train train.svm -o m.mercer")
    run("plot m.mercer train.svm --features 0,1 -o a.png")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o a.txt", "End it in"),
        ("-o no/a.png", "no folder"),
        ("--kind margins --features 0 -o a.png", "has no meaning with --kind margins"),
    ],
)
def test_bad_usage_fails_before_any_work(run, flags, message):
    assert message in run(f"plot absent.mercer absent.csv {flags}", status=2).err


def test_the_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "mercer.plot", raising=False)
    monkeypatch.delitem(vars(sys.modules["mercer"]), "plot", raising=False)
    assert "[plot]" in run("plot m.mercer d.csv -o a.png", status=1).err
