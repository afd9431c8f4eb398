"""Recognising a file's format, by its content first and its name second."""

import contextlib
import itertools
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from mercer.io.data.delimited import DelimitedTable
from mercer.io.data.errors import DataError
from mercer.io.data.libsvm import LibsvmRows, parse_chunks
from mercer.io.data.options import ReadOptions
from mercer.io.data.records import Record, numbered_lines, sniff_separator, split_records
from mercer.io.data.source import Lines, Origin, Source, open_source, text_lines
from mercer.io.data.table import Table
from mercer.io.data.workbook import sheet_records

_BINARY_FORMATS = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx"}
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it through zstdcat, and give - as the file",
    b"\x93NUMPY": "a NumPy array. Save it as CSV or Parquet",
    b"ARROW1": "an Arrow file. Save it as Parquet",
    b"SQLite format": "a database. Export a table as CSV",
    b"%PDF": "a PDF document. Export the table as CSV",
    b'[{"': "JSON. Save it as CSV or Parquet",
    b'{"': "JSON. Save it as CSV or Parquet",
    b"<!DOCTYPE": "a web page. Download the data file itself",
}
_CONTROL_BYTES = bytes([*range(0x01, 0x09), *range(0x0E, 0x1A)])
_LIBSVM_SUFFIXES = {".svm", ".libsvm", ".svmlight"}
_TABLE_SUFFIXES = {".csv", ".tsv"}
# A label, then pairs to the end of the line. A date followed by a time of day does not match.
_LIBSVM_LINE = re.compile(rb"[+-]?[\d.]++(?:[eE][+-]?\d++)?(?:[ \t]++(?:\d++|qid):[^\s:;#]++)++\s*+(?:#.*)?")


@dataclass(frozen=True)
class LibsvmFile:
    file: str
    chunks: Iterator[LibsvmRows]


@contextlib.contextmanager
def open_data(origin: Origin, options: ReadOptions, expected: Sequence[str] = ()) -> Iterator[Table | LibsvmFile]:
    """Open a data file of any format. The names of `expected` columns help to find a table's header."""
    with open_source(origin) as source, contextlib.ExitStack() as stack:
        if not source.head:
            raise DataError(f"{source.name} is empty: it has no rows of data.")
        form = options.format or _binary_format(source)
        if form == "parquet":
            from mercer.io.data.parquet import ParquetTable

            yield ParquetTable(stack.enter_context(_seekable(source)), source.name, options)
        elif form == "xlsx":
            yield _sheet(stack.enter_context(_seekable(source)), source.name, options, expected)
        else:
            blocks = text_lines(source, options.encoding)
            head = next(blocks, Lines(1, b""))
            blocks = itertools.chain([head], blocks)
            if (form or _text_format(source, head.content)) == "libsvm":
                yield LibsvmFile(source.name, parse_chunks(blocks, source.name))
            else:
                yield _delimited(blocks, source, options, expected)


def _binary_format(source: Source) -> str | None:
    for magic, cure in _OTHER_FILES.items():
        if source.head.startswith(magic):
            raise DataError(f"{source.name} is {cure}.")
    return next((form for magic, form in _BINARY_FORMATS.items() if source.head.startswith(magic)), None)


def _text_format(source: Source, head: bytes) -> str:
    if len(head.translate(None, _CONTROL_BYTES)) < 0.98 * len(head):  # random bytes have 8% of them
        raise DataError(f"{source.name} is not text, Parquet or xlsx. Save the data as CSV.")
    if source.suffix in _LIBSVM_SUFFIXES:
        return "libsvm"
    head = head.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    lines = [line for line in map(bytes.strip, head.split(b"\n")) if line and not line.startswith(b"#")]
    if source.suffix in _TABLE_SUFFIXES:
        return "libsvm" if lines and all(map(_LIBSVM_LINE.fullmatch, lines[:100])) else "csv"
    # A row whose features are all zero is a bare label.
    telling = next((line for line in lines if not re.fullmatch(rb"[+-]?[\d.]+", line)), None)
    if not telling or re.match(rb"[^\s,;]+[ \t]+(\d+|qid):[^\s:;]*(\s|$)|\d+:\S+ \d+:", telling):
        return "libsvm"
    return "csv"


def _delimited(blocks: Iterator[Lines], source: Source, options: ReadOptions, expected: Sequence[str]) -> Table:
    lines = numbered_lines(blocks)
    separator = options.separator or ("\t" if options.format == "tsv" else None)
    if separator is None:
        separator, lines = sniff_separator(lines, options.header or 0, source.suffix not in _TABLE_SUFFIXES)
    lines = (pair for pair in lines if pair[0] >= (options.header or 0))
    return DelimitedTable(split_records(lines, separator, source.name), separator, source.name, options, expected)


def _sheet(stream: IO[bytes], file: str, options: ReadOptions, expected: Sequence[str]) -> Table:
    records = [r for r in sheet_records(stream, file, options.sheet) if r.line >= (options.header or 0)]
    width = max((record.width for record in records), default=0)
    padded = (Record(r.line, r.text + "," * (width - r.width), width) for r in records)
    return DelimitedTable(padded, ",", file, options, expected)


@contextlib.contextmanager
def _seekable(source: Source) -> Iterator[IO[bytes]]:
    with source.path.open("rb") if source.path else tempfile.TemporaryFile() as stream:
        if source.path is None:
            stream.writelines(source.blocks)
            stream.seek(0)
        yield stream
