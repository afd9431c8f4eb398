"""A data file as features and targets. Its format is recognised by its content first, and its name second."""

import contextlib
import io
import itertools
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from mercer.compute.arrays import Array, Collection
from mercer.docstrings import documented, glossary
from mercer.errors import DataError
from mercer.io.data.delimited import DelimitedTable
from mercer.io.data.formats import arff_table, parquet_table, sheet_lines
from mercer.io.data.libsvm import LibsvmRows, joined, parse_chunks
from mercer.io.data.source import ByteSource, Lines, Origin, open_source, text_lines
from mercer.io.data.table import Expectation, ReadOptions, Request, Table
from mercer.io.data.targets import read_known_target, read_target
from mercer.tables.cells import require_columns

_BINARY_FORMATS = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx"}
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as xlsx or CSV",
    b"\x93NUMPY": "a NumPy array. Save it as CSV or Parquet",
    b"ARROW1": "an Arrow file. Save it as Parquet",
    b"SQLite format": "a database. Export a table as CSV",
    b"%PDF": "a PDF document. Export the table as CSV",
    (b'[{"', b'{"'): "JSON. Save it as CSV or Parquet",
    b"<!DOCTYPE": "a web page. Download the data file itself",
}
_SNIFFED_LINES = 1000
_CONTROL_BYTES = bytes([*range(0x01, 0x09), *range(0x0E, 0x1A)])
# A label, then pairs to the end of the line. A date followed by a time of day does not match.
_LIBSVM_LINE = re.compile(rb"[+-]?[\d.,]++(?:[eE][+-]?\d++)?(?:[ \t]++(?:\d++|qid):[^\s:;#]++)++\s*+(?:#.*)?")
# Any labels, then pairs. A number and a time of day, as in `7,10:30` or `7, 10:30`, do not match.
_MULTILABEL_LINE = re.compile(rb"(?:\d++(?:, ?\d++)*+[ \t]++)?(?:(?:\d++|qid):[\d.eE+-]++\s*+)++(?:#.*)?")
_LIBSVM_START = re.compile(rb"(?:[^\s,;]+|\d++(?:, ?\d++)++)[ \t]+(\d+|qid):[^\s:;]*(\s|$)|\d+:\S+ \d+:")

_SHARED = glossary("""
source : str, path-like or file object
    The file, a folder of Parquet files, or "-" for standard input.
target : str or None
    The column of a table to return as y. Case and stray spaces do not matter. Leave it out for a LIBSVM file, whose
    target is the label.
**options : dict
    Keywords for what the content leaves in doubt. An error names the one that would settle it.
    `format` is "libsvm", "csv", "tsv", "parquet", "xlsx" or "arff"; by default it is recognised.
    `encoding` is any of Python's; by default it is Unicode, or a code page that is found from the text.
    `separator` is one character; by default a comma, semicolon, tab, bar or spaces are recognised.
    `decimal` is "." or ",", for numbers such as 1,234; by default the file's other numbers show it.
    `header` is the line number of the column names, or 0 for none; by default it is found.
    `sheet` is the name of a workbook's sheet; by default it is the first.
    `missing` lists more spellings of a missing cell, such as "-999".
    `categorical` lists columns that are never read as numbers.
    `drop` lists columns that are not read at all.
    `index_base` is a LIBSVM file's first index; by default it is 1, or for `read_data` 0 if that occurs.
    `n_features` is a LIBSVM file's width; `read_data` finds it, but give a test file that of its training file.
    `multilabel=True` reads a LIBSVM file whose rows have any number of labels, such as `1,3`.
""")


@dataclass(frozen=True)
class LibsvmFile:
    file: str
    chunks: Iterator[LibsvmRows]


@contextlib.contextmanager
def open_data(origin: Origin, options: ReadOptions, expected: Expectation) -> Iterator[Table | LibsvmFile]:
    """Open a data file of any format, or a folder of Parquet files."""
    if isinstance(origin, str | os.PathLike) and (folder := Path(origin).expanduser()).is_dir():
        yield parquet_table(folder, os.fspath(origin), options)
        return
    with open_source(origin) as source, contextlib.ExitStack() as stack:
        if not source.head:
            raise DataError(f"{source.name} is empty: it has no rows of data.")
        form = options.format or _binary_format(source)
        if form in _BINARY_FORMATS.values() and source.path is None:  # their readers seek
            source.path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "copy")
            with source.path.open("wb") as copy:
                copy.writelines(source.blocks)
        if form == "parquet" and source.path:
            yield parquet_table(source.path, source.name, options)
        elif form == "xlsx" and source.path:
            lines = sheet_lines(source.path, source.name, options.sheet, options.decimal)
            yield DelimitedTable(iter([lines]), source, replace(options, separator=","), expected)
        else:
            blocks = text_lines(source, options.encoding, expected.dialect.get("encoding"))
            head = next(blocks, Lines(1, b""))
            blocks, form = (
                itertools.chain([head], blocks),
                form or _text_format(source, head.content, options.multilabel),
            )
            if form == "libsvm":
                yield LibsvmFile(source.name, parse_chunks(blocks, source.name, options.multilabel))
            elif form == "arff":
                yield arff_table(blocks, source.name, options)
            else:
                separator = options.separator or ("\t" if form == "tsv" else None)
                yield DelimitedTable(blocks, source, replace(options, separator=separator), expected)


def _binary_format(source: ByteSource) -> str | None:
    for magic, cure in _OTHER_FILES.items():
        if source.head.startswith(magic):  # type: ignore[arg-type]
            raise DataError(f"{source.name} is {cure}.")
    return next((form for magic, form in _BINARY_FORMATS.items() if source.head.startswith(magic)), None)


def _text_format(source: ByteSource, head: bytes, multilabel: bool) -> str:
    head = b"".join(itertools.islice(io.BytesIO(head), _SNIFFED_LINES))
    if len(head.translate(None, _CONTROL_BYTES)) < 0.98 * len(head):  # random bytes have 8% of them
        raise DataError(f"{source.name} is not text, Parquet or xlsx. Save the data as CSV.")
    if source.suffix in (".svm", ".libsvm", ".svmlight"):
        return "libsvm"
    if re.match(rb"(?i)\s*+(?:%.*+\s*+)*+@relation\s", head):
        return "arff"
    head = head.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    lines = [line for line in map(bytes.strip, head.split(b"\n")) if line and not line.startswith(b"#")]
    if multilabel and any(map(_MULTILABEL_LINE.fullmatch, lines)):
        return "libsvm"
    if source.suffix in (".csv", ".tsv"):
        return "libsvm" if lines and all(map(_LIBSVM_LINE.fullmatch, lines[:100])) else "csv"
    # A list of labels, or a lone pair, may as well be a row of a table.
    first = next((line for line in lines if not re.fullmatch(rb"[\d,]+|\d+:\S+", line)), b"")
    if _MULTILABEL_LINE.fullmatch(first):
        return "libsvm"
    # A row whose features are all zero is a bare label.
    telling = next((line for line in lines if not re.fullmatch(rb"[+-]?[\d.]+", line)), None)
    return "libsvm" if not telling or _LIBSVM_START.match(telling) else "csv"


@documented(_SHARED)
def read_data(source: Origin, target: str | None = None, **options: Any) -> tuple[Collection, Array | None]:
    """Read a LIBSVM, CSV, TSV, Parquet, ARFF or xlsx file, plain or compressed with gzip, bzip2, xz or zstd.

    The format, the encoding, the separator and the header are found from the content. Titles, notes and totals are
    skipped, and cells such as `1.234,5`, `$12` and `12%` are numbers.

    Parameters
    ----------
    source, target, **options

    Returns
    -------
    X : pandas.DataFrame or scipy.sparse.csr_array of shape (n, columns)
        A frame for a table, without its target; and a sparse array for a LIBSVM file.
    y : ndarray of shape (n,), or None
        The targets, or None for a table with no `target`. With `multilabel`, it holds a tuple of labels for each row.

    Raises
    ------
    DataError
        If the file is malformed, ambiguous or past a limit, or lacks a named column. It is a `ValueError` that names
        the file, line and column, the cause and the cure.
    OSError
        If the file cannot be opened.
    ImportError
        If a Parquet or xlsx file needs its extra, "parquet" or "xlsx".

    Warns
    -----
    DataWarning
        If something in the file is skipped or guessed.

    See Also
    --------
    read_chunks : It reads a file that is larger than memory.

    Examples
    --------
    >>> from pathlib import Path
    >>> from mercer.io import read_data
    >>> _ = Path("fruit.csv").write_text("Mass;Colour;Kind\\n1,5;green;pear\\n0,4;red;plum\\n?;green;pear\\n")
    >>> X, y = read_data("fruit.csv", target="kind")
    >>> X["Mass"].tolist(), y.tolist()
    ([1.5, 0.4, nan], ['pear', 'plum', 'pear'])
    """
    settings = ReadOptions(**options)
    with open_data(source, settings, Expectation([target] if target else [])) as data:
        if not isinstance(data, LibsvmFile):
            return next(_table_chunks(data, target, settings, whole=True))
        _refuse_target(data, target)
        rows = joined(list(data.chunks))
        return rows.matrix(settings.index_base, settings.n_features), rows.labels


@documented(_SHARED)
def read_chunks(source: Origin, target: str | None = None, **options: Any) -> Iterator[tuple[Collection, Array | None]]:
    """Read a data file some megabytes at a time, for one that is larger than memory.

    It takes the formats that `read_data` does. A LIBSVM file needs `n_features`, and is taken as numbered from 1 unless
    `index_base` is 0. A table's column types are judged chunk by chunk, so name in `categorical` any column that may
    look numeric for a while, the target too. The file is opened, and any error raised, only as chunks are asked for.

    Parameters
    ----------
    source, target, **options

    Yields
    ------
    X : pandas.DataFrame or scipy.sparse.csr_array of shape (rows, columns)
        The next rows: a frame for a table, without its target; and a sparse array for a LIBSVM file.
    y : ndarray of shape (rows,), or None
        Their targets, or None for a table with no `target`. With `multilabel`, it holds a tuple of labels for each row.

    Raises
    ------
    DataError
        If the file is malformed, ambiguous or past a limit, or lacks a named column. The message names the file, line
        and column, the cause and the cure.
    ValueError
        If a LIBSVM file is given no `n_features`.

    See Also
    --------
    read_data : It reads a whole file at once.

    Examples
    --------
    >>> from pathlib import Path
    >>> from mercer.io import read_chunks
    >>> _ = Path("train.svm").write_text("+1 1:0.5 3:2\\n-1 2:1\\n")
    >>> [(X.shape, y.tolist()) for X, y in read_chunks("train.svm", n_features=5)]
    [((2, 5), [1.0, -1.0])]
    """
    settings = ReadOptions(**options)
    with open_data(source, settings, Expectation([target] if target else [])) as data:
        if not isinstance(data, LibsvmFile):
            yield from _table_chunks(data, target, settings, whole=False)
            return
        _refuse_target(data, target)
        if settings.n_features is None:
            raise ValueError("Give n_features, so that every chunk of a LIBSVM file has the same width.")
        base = 1 if settings.index_base is None else settings.index_base
        for rows in data.chunks:
            yield rows.matrix(base, settings.n_features), rows.labels


def _table_chunks(
    table: Table, target: str | None, options: ReadOptions, whole: bool
) -> Iterator[tuple[Collection, Array | None]]:
    refuse_multilabel(table, options)
    dropped, text = (set(require_columns(n, table.names, table.file)) for n in (options.drop, options.categorical))
    target = target and require_columns([target], table.names, table.file)[0]
    left_out, classes = (dropped | set(table.index)) - {target}, dict[str, None]()
    request = Request([name for name in table.names if name not in left_out], text=text)
    for number, chunk in enumerate(table.chunks(request, whole)):
        if not target:
            yield chunk.frame, None
            continue
        # Later chunks spell the classes as the first did.
        y = (
            read_known_target(chunk, target, [*classes])
            if number
            else read_target(chunk, target, None, target in text).values
        )
        yield chunk.frame.drop(columns=target), y  # DataFrame.pop takes time in the square of the number of columns
        classes |= {label: None for label in pd.unique(y) if isinstance(label, str)}


def _refuse_target(data: LibsvmFile, target: str | None) -> None:
    if target is not None:
        raise DataError(f"{data.file} is in LIBSVM format, whose target is the label. Leave --target out.")


def refuse_multilabel(table: Table, options: ReadOptions) -> None:
    """Refuse to take several labels a row from a table, whose target is one column."""
    if options.multilabel:
        raise DataError(
            f"{table.file} is a table, and multi-label targets are read only from LIBSVM files. Convert it, or if it "
            "is one, give --format libsvm."
        )
