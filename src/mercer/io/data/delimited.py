"""Records of delimited text as data frames. pandas splits the cells and reads the plain numbers."""

import io
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from mercer.io.data.cells import MISSING, is_number
from mercer.io.data.columns import TextColumn, refuse_infinities
from mercer.io.data.errors import DataError, counted, place, warn
from mercer.io.data.header import find_header
from mercer.io.data.options import ReadOptions
from mercer.io.data.records import Record, cells
from mercer.io.data.table import MAX_COLUMNS, Chunk, Request, too_wide

_HEADER_SAMPLE = 100  # rows; the later half must lie below any title block
_CHUNK_CHARACTERS = 1 << 23  # with _CHUNK_ROWS, keeps a parsed chunk within some tens of megabytes
_CHUNK_ROWS = 1 << 16
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)


class DelimitedTable:
    """A table whose rows are records."""

    def __init__(
        self,
        records: Iterator[Record],
        separator: str,
        file: str,
        options: ReadOptions,
        expected: Sequence[str],
    ) -> None:
        self.file, self._separator, self._options = file, separator, options
        self._decimal = options.decimal
        self._empty_rows: list[int] = []
        records = self._filled(records)
        head = list(itertools.islice(records, _HEADER_SAMPLE))
        sample = [(record.line, cells(record, separator)) for record in head]
        self._header = find_header(sample, file, options.header, expected)
        self._records = (r for r in itertools.chain(head, records) if r.line >= self._header.first_line)
        self.names = self._header.used_names(sample)
        self._spacers = sorted(set(self._header.names) - set(self.names))

    def chunks(self, request: Request, whole: bool = False) -> Iterator[Chunk]:
        batch: list[Record] = []
        size, width = 0, len(self._header.names)
        for record in self._records:
            # A batch is cut when the next row arrives, so that the last one holds the last row.
            if not whole and (size >= _CHUNK_CHARACTERS or len(batch) >= _CHUNK_ROWS):
                yield self._parse(batch, request)
                batch, size = [], 0
            batch.append(record if record.width == width else self._refitted(record))
            size += len(record.text)
        if not batch:
            raise DataError(f"{self.file} has a header but no rows of data.")
        if inner := [line for line in self._empty_rows if self._header.first_line <= line < batch[-1].line]:
            warn(f"{place(self.file, inner[0])}: a row whose cells are all empty is skipped.")
        if len(batch) > 1 and self._is_total(batch):
            warn(f"{place(self.file, batch.pop().line)}: the last row holds totals, so it is skipped.")
        yield self._parse(batch, request)

    def _filled(self, records: Iterator[Record]) -> Iterator[Record]:
        """Without the empty rows of a spreadsheet. In a single column, `""` is a missing cell."""
        filler = self._separator + ' \t"'
        for record in records:
            if record.width > MAX_COLUMNS:
                raise too_wide(place(self.file, record.line))
            if record.text.strip(filler) or (record.width == 1 and record.line > 1):
                yield record
            elif len(self._empty_rows) < _HEADER_SAMPLE:
                self._empty_rows.append(record.line)

    def _refitted(self, record: Record) -> Record:
        """A record may have more or fewer empty cells at its end than the header has."""
        width, row = len(self._header.names), cells(record, self._separator)
        if record.width < self._header.needed or any(row[width:]):
            long = record.width > width
            cure = f"Put quotes around cells that hold {self._separator!r}" if long else "Complete the row"
            raise DataError(
                f"{place(self.file, record.line)} has {counted(record.width, 'cell')}, but the table has "
                f"{counted(width, 'column')}. {cure}, or check --separator and --header."
            )
        row = ['"' + cell.replace('"', '""') + '"' for cell in (row + [""] * width)[:width]]
        return Record(record.line, self._separator.join(row), width)

    def _is_total(self, batch: list[Record]) -> bool:
        """Whether the last row is numbers after a "Total" that no other row has."""
        first, *rest = [cell for cell in cells(batch[-1], self._separator) if cell] or [""]
        if not (_TOTAL.fullmatch(first) and rest and all(map(is_number, rest))):
            return False
        return not any(first in r.text and first in cells(r, self._separator) for r in batch[:-1])

    def _parse(self, batch: list[Record], request: Request) -> Chunk:
        content = "".join(record.text + "\n" for record in batch).encode()
        lines = [record.line for record in batch]

        def locate(row: int, name: str) -> str:
            return place(self.file, lines[row], name)

        for name, column in self._read(content, self._spacers, str).items():
            if (filled := column.str.strip() != "").any():
                warn(
                    f"{self.file}: a column with no name is skipped. It is empty until {locate(filled.argmax(), name)}."
                )
        plain = self._plain_numbers(content, [name for name in request.columns if name not in request.text])
        raw = self._read(content, [n for n in request.columns if n not in plain] + list(request.verbatim), str)
        texts = {n: TextColumn.of(n, raw[n], self._options.missing) for n in request.columns if n not in plain}
        numeric = {
            name
            for name, column in texts.items()
            if name in request.numbers or (name not in request.text and column.is_numeric(locate))
        }
        marks = {name: texts[name].decimal_marks() for name in numeric}
        if self._decimal == "," or {","} in marks.values():
            # Beside decimal commas, the 1.234 that pandas read may mean thousands.
            again = self._read(content, [name for name in plain if plain[name].dtype.kind == "f"], str)
            for name in again:
                del plain[name]
                texts[name] = TextColumn.of(name, again[name], self._options.missing)
                marks[name] = texts[name].decimal_marks()
        shown = {mark for found in marks.values() if len(found) == 1 for mark in found}
        if any("," in cell for name in marks if len(marks[name]) == 2 for cell in texts[name].cells):
            again = self._read(content, [name for name in plain if plain[name].dtype.kind == "f"], str)
            shown |= {"." for name in again if TextColumn.of(name, again[name]).decimal_marks() == {"."}}
        if self._decimal is None and len(shown) == 1:
            self._decimal = shown.pop()

        columns = dict(plain)
        for name, column in texts.items():
            if name in marks:
                cure = "" if name in request.numbers else " If it holds categories, give --categorical."
                columns[name] = column.numbers(None if len(marks[name]) == 1 else self._decimal, locate, cure)
            else:
                truth = None if name in request.text else column.truth_values()
                columns[name] = column.text() if truth is None else truth
        for name in request.columns:
            if columns[name].dtype.kind == "f":
                refuse_infinities(columns[name].to_numpy(), name, locate)
        frame = pd.DataFrame({name: columns[name] for name in request.columns}, index=range(len(batch)))
        return Chunk(frame, raw[list(request.verbatim)], locate)

    def _plain_numbers(self, content: bytes, names: list[str]) -> dict[str, pd.Series]:
        frame = self._read(content, names, None)
        return {name: column for name, column in frame.items() if column.dtype.kind in "iuf"}

    def _read(self, content: bytes, names: list[str], dtype: Any) -> pd.DataFrame:
        if not names:
            return pd.DataFrame()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # such a column is read again as text
            try:
                return pd.read_csv(
                    io.BytesIO(content),
                    sep=self._separator,
                    header=None,
                    names=self._header.names,
                    usecols=list(dict.fromkeys(names)),
                    index_col=False,
                    dtype=dtype,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    na_filter=dtype is None,
                    keep_default_na=False,
                    na_values=[*MISSING, *self._options.missing],
                )
            except OverflowError:  # a whole number of hundreds of digits
                return self._read(content, names, str)
            except pd.errors.ParserError as error:
                raise DataError(f"{self.file} is not a well-formed table: {error}") from error
