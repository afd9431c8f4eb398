"""A data file of any format as features and targets."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from mercer.compute.arrays import Array, Collection
from mercer.io.data.errors import DataError
from mercer.io.data.formats import LibsvmFile, open_data
from mercer.io.data.libsvm import joined
from mercer.io.data.names import require_columns
from mercer.io.data.source import Origin
from mercer.io.data.table import Expectation, ReadOptions, Request, Table
from mercer.io.preparation.labels import read_known_target, read_target


def read_data(source: Origin, target: str | None = None, **options: Any) -> tuple[Collection, Array | None]:
    """Read a LIBSVM, CSV, TSV, Parquet, ARFF or xlsx file, plain or compressed with gzip, bzip2, xz or zstd.

    Parameters
    ----------
    source : path, file object, "-" for standard input, or a folder of Parquet files
    target : str, optional
        The column of a table to return as `y`. Case and stray spaces do not matter.
    **options
        For what the content leaves in doubt: `format`, `encoding`, `separator`, `decimal`, `header` (its
        line number, or 0 for none), `sheet`, `missing` (more spellings of a missing cell), `categorical`
        (columns never read as numbers), `drop`, and for LIBSVM files `index_base` and `n_features`.

    Returns
    -------
    X : a SciPy CSR array for a LIBSVM file, and a pandas data frame for a table
    y : an array, or None for a table with no `target`

    Raises
    ------
    DataError
        A `ValueError` that names the file, line and column, the cause and the cure.
    """
    settings = ReadOptions(**options)
    with open_data(source, settings, Expectation([target] if target else [])) as data:
        if not isinstance(data, LibsvmFile):
            return next(_table_chunks(data, target, settings, whole=True))
        _refuse_target(data, target)
        rows = joined(list(data.chunks))
        return rows.matrix(settings.index_base, settings.n_features), rows.labels


def read_chunks(source: Origin, target: str | None = None, **options: Any) -> Iterator[tuple[Collection, Array | None]]:
    """Like `read_data`, but yield `X, y` some megabytes at a time, for files larger than memory.

    A LIBSVM file needs `n_features`, and is taken as numbered from 1 unless `index_base` is 0.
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
