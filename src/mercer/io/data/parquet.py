"""Parquet files, whose columns already have types."""

import contextlib
from collections.abc import Iterator
from typing import IO, Any

import pandas as pd

from mercer.io.data.cells import tidy
from mercer.io.data.columns import TextColumn, refuse_infinities
from mercer.io.data.errors import DataError, quoted
from mercer.io.data.options import ReadOptions
from mercer.io.data.table import MAX_COLUMNS, Chunk, Request, too_wide

try:
    import pyarrow as pa
    from pyarrow import parquet
except ImportError as error:
    raise ImportError("Reading Parquet files needs pyarrow: pip install 'mercer[parquet]'") from error

_CHUNK_CELLS = 1 << 21  # 16 MB of numbers


class ParquetTable:
    def __init__(self, stream: IO[bytes], file: str, options: ReadOptions) -> None:
        self.file, self._options = file, options
        with self._clear_errors():
            self._parquet = parquet.ParquetFile(stream)
            if self._parquet.metadata.num_columns > MAX_COLUMNS:
                raise too_wide(file)
            stored = [n for n in self._parquet.schema_arrow.names if not n.startswith("__index_level_")]
        self._stored = {tidy(name): name for name in stored}
        self.names = list(self._stored)
        if len(self.names) < len(stored):
            raise DataError(f"{file} has two columns of the same name. Rename one.")
        if not self._parquet.metadata.num_rows:
            raise DataError(f"{file} is empty: it has no rows of data.")

    def chunks(self, request: Request, whole: bool = False) -> Iterator[Chunk]:
        stored = list(dict.fromkeys(self._stored[name] for name in [*request.columns, *request.verbatim]))
        start = 0
        with self._clear_errors():
            if whole:
                batches = [self._parquet.read(stored)]
            else:
                batches = self._parquet.iter_batches(1 + _CHUNK_CELLS // len(stored), columns=stored)
            for batch in batches:
                yield self._chunk(batch, start, request)
                start += batch.num_rows

    def _chunk(self, batch: Any, start: int, request: Request) -> Chunk:
        def locate(row: int, name: str) -> str:
            return f"{self.file}, row {start + row + 1}, column {quoted(name)}"

        columns = {}
        for name in request.columns:
            values = self._values(batch[self._stored[name]], name)
            if values.dtype.kind == "O":
                text = TextColumn.of(name, values, self._options.missing)
                values = text.numbers(self._options.decimal, locate) if name in request.numbers else text.text()
            elif self._options.missing and values.dtype.kind in "iuf":
                stand_ins = pd.to_numeric(pd.Series(self._options.missing), errors="coerce")
                values = values.mask(values.isin(stand_ins))
            if values.dtype.kind == "f":
                refuse_infinities(values.to_numpy(), name, locate)
            columns[name] = values
        verbatim = {
            name: ["" if value is None else str(value) for value in batch[self._stored[name]].to_pylist()]
            for name in request.verbatim
        }
        return Chunk(pd.DataFrame(columns), pd.DataFrame(verbatim), locate)

    def _values(self, array: Any, name: str) -> pd.Series:
        if pa.types.is_dictionary(array.type):
            array = array.cast(array.type.value_type)
        if pa.types.is_nested(array.type):
            raise DataError(
                f"{self.file}: the column {quoted(name)} holds {array.type}, not single values. "
                "Spread it over columns, or --drop it."
            )
        if pa.types.is_decimal(array.type) or pa.types.is_null(array.type):
            array = array.cast(pa.float64())
        elif pa.types.is_duration(array.type):
            return array.to_pandas().dt.total_seconds()
        elif pa.types.is_boolean(array.type):
            return array.to_pandas().astype("boolean" if array.null_count else bool)
        elif not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
            array = array.cast(pa.string())  # dates too, as a CSV file would hold them
        return array.to_pandas()

    @contextlib.contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DataError(f"{self.file} is not a readable Parquet file ({error}).") from error
