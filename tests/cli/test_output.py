"""An output replaces only a file of its own kind, and never an input."""

import gzip
import os
import sys
import zipfile
from pathlib import Path

import pytest

WRITERS = [
    ("train train.svm -o", "out"),
    *(("predict m train.svm -o", name) for name in ("out.csv", "out.tsv", "out.gz", "out.bz2", "out.tsv.xz")),
    ("predict m train.svm --scores --probabilities -o", "out"),
    ("predict m train.svm --json --scores -o", "out.gz"),
    ("export m --to libsvm -o", "out"),
    ("export m --to onnx -o", "out"),
    *(("plot m train.svm --kind margins -o", f"out.{end}") for end in ("png", "svg", "pdf", "jpg", "webp")),
]
STRANGERS = [
    b"a,b,y\n1,2,3\n",
    b"a,prediction,y\n1,2,3\n",
    b'{"a": 1, "note": "prediction"}\n',
    b'{"a": [\n',
    b"1 1:0.5\n",
    b"\n",
    b"%PDF-1.4\n%\xd0\xd4\xc5\xd8\n",
    b"<html><svg></svg></html>",
    b"\x08\x04\x12\x20\x0a\x0b",
    bytes(range(256)),
    gzip.compress(b"a,b,y\n1,2,3\n"),
    gzip.compress(b"prediction\n1\n")[:-12],
    b"PK\x03\x04 cut short",
]


@pytest.fixture
def model(run, rings):
    run("train train.svm --probability -o m")


@pytest.mark.parametrize(("command", "name"), WRITERS)
def test_only_a_file_of_the_same_kind_is_replaced(run, model, command, name):
    if "onnx" in command or "plot" in command:
        pytest.importorskip("onnx" if "onnx" in command else "matplotlib")
    output = Path(name)
    output.touch()
    for _ in range(2):
        run(f"{command} {name}")
    with zipfile.ZipFile("other.zip", "w") as archive:
        archive.writestr("model.json", '{"format": "layers-model"}')
    models = [] if command.startswith("train") else [Path("m").read_bytes()]
    for content in [*STRANGERS, Path("other.zip").read_bytes(), *models]:
        output.write_bytes(content)
        message = run(f"{command} {name}", 2).err
        assert f"{name} is not a" in message and "delete it" in message and output.read_bytes() == content


def test_predictions_beside_kept_columns_are_replaced(run, customers):
    run("train train.csv -t spend -o m")
    for flags in ("--keep id,plan", "--keep id --json", ""):
        run(f"predict m test.csv {flags} -o out.tsv")
    run("predict m test.csv -o train.csv", 2)


def test_the_default_name_of_an_export_is_checked(run, model):
    Path("m.model").write_bytes(Path("m").read_bytes())
    assert "m.model is not a LIBSVM model" in run("export m --to libsvm", 2).err


def test_the_refusal_comes_before_the_data_is_read(run, rings):
    assert "test.svm is not a Mercer model" in run("train absent.svm -o test.svm", 2).err


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("source", ["in.csv", "-"])
def test_an_input_is_kept_under_any_name(run, model, monkeypatch, link, source):
    run("predict m train.svm -o in.csv")
    link("in.csv", "alias.csv")
    with Path("in.csv").open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        assert "alias.csv is also an input" in run(f"predict m {source} -o alias.csv", 2).err


def test_a_device_is_written(run, model):
    run(f"predict m train.svm -o {os.devnull}")
