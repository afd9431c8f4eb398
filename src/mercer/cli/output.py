"""Files that a command writes.

Each replaces only a file of its own kind, and never an input. A kind is recognised by content, and never by name.
"""

import bz2
import contextlib
import csv
import gzip
import io
import itertools
import json
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, Literal

from mercer.cli.console import UsageError
from mercer.io.data.source import BLOCK_BYTES, open_source
from mercer.io.models.archive import DOCUMENT
from mercer.io.models.versions import FORMAT
from mercer.io.writing import whole_file

_COMPRESSORS: dict[str, Any] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file, mtime=0),
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb"),  # noqa: SIM115 - closed by the caller
}

Kind = Literal[
    "a Mercer model",
    "a table of predictions",
    "an ONNX model",
    "a LIBSVM model",
    "a picture",
    "a Mercer report",
    "a list of explanations",
    "a list of predictions",
    "a file of ranges",
]

_HEAD_BYTES = 1 << 20  # enough for a header of tens of thousands of columns
_UNREADABLE = (OSError, EOFError, ImportError, KeyError, ValueError, RuntimeError)
_DAMAGED = (csv.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

# `mercer predict` writes the kept columns, then the predictions, then only scores and probabilities.
_PREDICTION = re.compile(r"prediction(_\d+)?")
_BESIDE_PREDICTION = re.compile(r"score|(score|probability)_.*", re.DOTALL)
# The first line of `mercer explain`, as text, as CSV and as JSON.
_EXPLANATIONS = re.compile(r'Shapley values of |row[,\t].*[,\t]base[,\t]reason_1[,\t]|\{"row": .*"reasons": \[')
_NUMBER = rb"[-+]?(?:\.?\d[\d.e+-]*+|nan|inf)"
_PICTURES = (
    rb"\x89PNG",
    rb"\xff\xd8\xff",  # JPEG
    rb"RIFF....WEBP",
    rb"%PDF-1\.\d\n%\xac\xdc \xab\xba",  # Matplotlib's mark, since most other PDF files are documents
    rb"\s*(?:<[?!][^>]*+>\s*)*+<svg\b",
)


def check_output(path: Path, *inputs: str | Path | None, kind: Kind) -> None:
    """Refuse, before any work, a path that cannot be written, is an input, or holds a file of another kind."""
    path = path.expanduser()
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():  # a pipe or a device
        return
    folder = (Path(os.path.realpath(path)) if path.is_symlink() else path).parent
    if not folder.is_dir():
        raise UsageError(f"{path} cannot be written: there is no folder {folder}.")
    if not os.access(folder, os.W_OK):
        raise UsageError(f"{path} cannot be written: its folder is read-only.")
    if not path.exists():
        return
    if any(source and _is_same_file(path, source) for source in inputs):
        raise UsageError(f"{path} is also an input, and would be lost. Write to another file.")
    if path.stat().st_size and not _is_of_kind(path, kind):
        raise UsageError(f"{path} is not {kind}, and would be lost. Write to another file, or delete it first.")


def _is_same_file(path: Path, source: str | Path) -> bool:
    """Whether an input is this file, under any of its names or through standard input."""
    try:
        status = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).expanduser().stat()
    except OSError:  # reading the input will report it
        return False
    return os.path.samestat(path.stat(), status)


@contextlib.contextmanager
def text_output(path: Path | None) -> Iterator[IO[str]]:
    """A UTF-8 stream to standard output, or to a file that appears whole and is compressed as its name says."""
    if path is None:
        if sys.__stdout__ is None:
            raise UsageError("Standard output is closed. Name a file to write with --output.")
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors, newline="")  # data, whatever the locale
        yield sys.stdout
        sys.stdout.flush()
        return
    compressor = _COMPRESSORS.get(path.suffix.lower(), contextlib.nullcontext)
    with whole_file(path) as file, compressor(file) as binary:
        text = io.TextIOWrapper(binary, encoding="utf-8", newline="")
        try:
            yield text
        finally:
            text.detach()


def _is_of_kind(path: Path, kind: Kind) -> bool:
    """Whether an ordinary file is of this kind. One that cannot be read is of none."""
    try:
        return bool(_TESTS[kind](path))
    except _UNREADABLE + _DAMAGED:
        return False


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _starts_with(pattern: bytes) -> Callable[[Path], object]:
    return lambda path: re.match(pattern, _head(path), re.DOTALL)


def _is_model(path: Path) -> object:
    with zipfile.ZipFile(path) as archive, archive.open(DOCUMENT) as document:
        return re.search(rf'"format"\s*:\s*"{FORMAT}"'.encode(), document.read(_HEAD_BYTES))


def _text_head(path: Path) -> str:
    with open_source(path) as source:  # which decompresses it
        return b"".join(itertools.islice(source.blocks, _HEAD_BYTES // BLOCK_BYTES)).decode("utf-8-sig", "replace")


def _is_prediction_table(path: Path) -> bool:
    if not (text := _text_head(path)):
        return True
    if text.startswith('{"'):
        return _ends_in_predictions(list(json.loads(text.partition("\n")[0])))
    return any(_ends_in_predictions(next(csv.reader(io.StringIO(text, newline=""), delimiter=mark))) for mark in ",\t")


def _ends_in_predictions(names: list[str]) -> bool:
    last = next((name for name in reversed(names) if not _BESIDE_PREDICTION.fullmatch(name)), "")
    return bool(_PREDICTION.fullmatch(last))


def _is_prediction_list(path: Path) -> bool:
    """Whether the file is like svm-predict's output, which has one number a line or starts with a line of labels."""
    head = _head(path)
    lines = (head if len(head) < _HEAD_BYTES else head.rsplit(b"\n", 1)[0]).splitlines() or [b""]
    has_header = re.fullmatch(rb"labels( -?\d+)+|label normal outlier", lines[0]) is not None
    return has_header or all(re.fullmatch(_NUMBER, line) for line in lines)


_TESTS: dict[Kind, Callable[[Path], object]] = {
    "a Mercer model": _is_model,
    "a table of predictions": _is_prediction_table,
    "an ONNX model": _starts_with(rb"\x08[\x03-\x7f](?:\x12.\w|\x3a)"),  # the version, then the producer or the graph
    "a LIBSVM model": _starts_with(rb"\W*svm_type\s"),
    "a picture": _starts_with(b"|".join(_PICTURES)),
    "a Mercer report": _starts_with(rb'<!DOCTYPE html>.{0,200}<meta name="generator" content="Mercer'),
    "a list of explanations": lambda path: _EXPLANATIONS.match(_text_head(path)),
    "a list of predictions": _is_prediction_list,
    "a file of ranges": _starts_with(rb"(?:y(?:\s+%b){4}\s+)?x\s+%b %b\s" % (_NUMBER, _NUMBER, _NUMBER)),
}
