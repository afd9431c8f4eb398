"""Standard streams that are closed, broken or in a narrow encoding."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mercer


@pytest.fixture
def broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.fixture
def printed(run, monkeypatch):
    """Run a command line with both output streams in an encoding, and return their text."""

    def printed(line, encoding, status=0):
        stream = io.TextIOWrapper(io.BytesIO(), encoding)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            patch.setattr(sys, "stderr", stream)
            run(line, status)
        return stream.buffer.getvalue().decode(encoding)

    return printed


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_the_model_is_saved_with_two_streams_closed_and_the_third_broken(rings, tmp_path, broken_pipe):
    command = ["sh", "-c", '"$0" -m mercer train train.svm -o model <&- 2>&-', sys.executable]
    assert subprocess.run(command, cwd=tmp_path, stdout=broken_pipe, timeout=300).returncode == 0
    assert mercer.load(tmp_path / "model").n_rows_ == 200


@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "broken"])
def test_without_standard_error_the_output_is_the_result_alone(run, rings, broken_pipe, monkeypatch, is_closed):
    with open(broken_pipe, "w", closefd=False) as broken, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None if is_closed else broken)
        assert run("train train.svm --cv 2 --json").json["rows"] == 200
        assert run("train absent.svm", status=1).out == ""
        sys.stderr.close()


def test_predictions_are_not_lost_in_a_closed_stream(run, rings, monkeypatch):
    run("train train.svm -o model")
    for name in ("stdin", "stdout", "__stdout__"):
        monkeypatch.setattr(sys, name, None)
    assert "Standard output is closed" in run("predict model test.svm", status=2).err
    assert "standard input is empty" in run("predict model - -o out.csv", status=1).err
    run("predict model test.svm -o out.csv")
    assert len(Path("out.csv").read_text().split()) == 101
    sys.stdin.close()
    sys.stdout.close()


@pytest.mark.parametrize("command", ["", "train", "predict", "evaluate", "info", "plot", "export", "explore"])
def test_help_in_ascii_keeps_its_shape(printed, command):
    lines = printed(f"{command} --help", "ascii").splitlines()
    assert len({len(line) for line in lines if line.startswith("|")}) == 1
    assert not re.search(r"\\[ux]|\?", "".join(lines))


@pytest.mark.parametrize(("encoding", "cafe", "sign"), [("ascii", "cafe", "+/-"), ("cp1252", "café", "±")])
def test_reports_and_errors_are_legible_in_any_encoding(printed, encoding, cafe, sign):
    Path("a.csv").write_text("x,цена\n" + "".join(f"{k},{'café' if k % 2 else 'нет'}\n" for k in range(20)), "utf-8")
    report = printed("train a.csv -t цена -o model", encoding) + printed("evaluate model a.csv", encoding)
    assert all(word in report for word in (f"'{cafe}'", "'net'", "'tsena'", sign))
    assert len({len(line) for line in report.splitlines()[-3:]}) == 1
    assert "lambda = 1/(2nC)" in printed("train a.csv -C 1 --lam 1", encoding, status=2)


def test_text_from_a_file_cannot_steer_the_terminal(run, monkeypatch):
    label, name = "\x1b[2J\x9b\u202e[/b]", "[b]\x1b[1m.csv"
    Path("a.csv").write_text("x\x1b,y\n" + "".join(f"{k},{label if k % 2 else 'b'}\n" for k in range(20)), "utf-8")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = ["train a.csv -t y -o model", "info model", "evaluate model a.csv", "predict model a.csv --keep y"]
    for result in [run(line) for line in lines]:
        assert r"\x1b[2J\x9b\u202e[/b]" in result.out
        assert not set(result.out + result.err) & set("\x1b\x9b\u202e")
    assert r"[b]\x1b[1m.csv" in run(f"train {name}", status=1).err
    assert r"[b]\x1b[1m.csv" in run(f"info model {name}", status=2).err
