"""The kinds of file that commands write, each recognised by its content and never by its name."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from mercer.io.models.archive import DOCUMENT
from mercer.io.models.versions import FORMAT

Kind = Literal[
    "a Mercer model",
    "a table of predictions",
    "an ONNX model",
    "a LIBSVM model",
    "a picture",
    "a list of predictions",
    "a file of ranges",
]

_HEAD_BYTES = 1 << 20  # enough for a header of tens of thousands of columns
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_UNREADABLE = (OSError, EOFError, KeyError, ValueError, RuntimeError)
_DAMAGED = (csv.Error, lzma.LZMAError, zipfile.BadZipFile, zlib.error)

# `mercer predict` writes the kept columns, then the predictions, then only scores and probabilities.
_PREDICTION = re.compile(r"prediction(_\d+)?")
_BESIDE_PREDICTION = re.compile(r"score|(score|probability)_.*", re.DOTALL)
_NUMBER = rb"[-+]?(?:\.?\d[\d.e+-]*+|nan|inf)"
_PICTURES = (
    rb"\x89PNG",
    rb"\xff\xd8\xff",  # JPEG
    rb"RIFF....WEBP",
    rb"%PDF-1\.\d\n%\xac\xdc \xab\xba",  # Matplotlib's mark, since most other PDF files are documents
    rb"\s*(?:<[?!][^>]*+>\s*)*+<svg\b",
)


def is_of_kind(path: Path, kind: Kind) -> bool:
    """Whether an ordinary file is of this kind. One that cannot be read is of none."""
    try:
        return bool(_TESTS[kind](path))
    except _UNREADABLE + _DAMAGED:
        return False


def _head(path: Path, opener: Any = open) -> bytes:
    with opener(path, "rb") as file:
        return bytes(file.read(_HEAD_BYTES))


def _starts_with(pattern: bytes) -> Callable[[Path], object]:
    return lambda path: re.match(pattern, _head(path), re.DOTALL)


def _is_model(path: Path) -> object:
    with zipfile.ZipFile(path) as archive, archive.open(DOCUMENT) as document:
        return re.search(rf'"format"\s*:\s*"{FORMAT}"'.encode(), document.read(_HEAD_BYTES))


def _is_prediction_table(path: Path) -> bool:
    head = _head(path)
    opener = next((opener for magic, opener in _OPENERS.items() if head.startswith(magic)), open)
    text = _head(path, opener).decode("utf-8-sig", "replace")
    if not text:
        return True
    if text.startswith('{"'):
        return _ends_in_predictions(list(json.loads(text.partition("\n")[0])))
    return any(_ends_in_predictions(next(csv.reader(io.StringIO(text, newline=""), delimiter=mark))) for mark in ",\t")


def _ends_in_predictions(names: list[str]) -> bool:
    last = next((name for name in reversed(names) if not _BESIDE_PREDICTION.fullmatch(name)), "")
    return bool(_PREDICTION.fullmatch(last))


def _is_prediction_list(path: Path) -> bool:
    """`svm-predict` writes one number on each line or, under a line of labels, several."""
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
    "a list of predictions": _is_prediction_list,
    "a file of ranges": _starts_with(rb"(?:y(?:\s+%b){4}\s+)?x\s+%b %b\s" % (_NUMBER, _NUMBER, _NUMBER)),
}
